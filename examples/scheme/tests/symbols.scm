;; Makes more symbols than the heap could hold, and keeps a few, which must stay themselves.
(define (numbered i) (string->symbol (string-append "symbol-" (number->string i))))
(define kept
  (do ((i 0 (+ i 1))
       (kept '() (let ((name (numbered i))) (if (zero? (remainder i 1000)) (cons name kept) kept))))
      ((= i 1000000) (reverse kept))))
(write (do ((i 0 (+ i 1000)) (rest kept (cdr rest)))
           ((or (null? rest) (not (eq? (car rest) (numbered i)))) i)))
(newline)
