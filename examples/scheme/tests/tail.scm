;; Loops through every kind of tail position, more often than the stack has room for frames.
(define (spin n)
  (cond ((= n 0) 'done)
        ((- n 1) => (lambda (m) (let* ((k m)) (if #f #f (letrec () (begin 1 (again k)))))))))
(define (again n)
  (and #t (or #f (when #t (case 1 ((1) (do () (#t (let loop () (apply spin n '()))))))))))
(write (spin 6000000))
(newline)
