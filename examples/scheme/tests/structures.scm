;; Deep and circular data, and symbols that need bars. Guile writes these its own way.
(define (show . items) (write items) (newline))

(define (nest depth wrap) (do ((i 0 (+ i 1)) (x '() (wrap x))) ((= i depth) x)))
(show (equal? (nest 300000 list) (nest 300000 list))
      (equal? (nest 300000 vector) (nest 299999 vector)))

(define (circle . items) (set-cdr! (list-tail items (- (length items) 1)) items) items)
(show (circle 1 2) (cons 0 (circle 'a)))
(let ((v (vector 1 2)) (shared (list 'x)))
  (vector-set! v 1 (list v))
  (show v v shared shared))
(show (equal? (circle 1 2) (circle 1 2 1 2)) (equal? (circle 1 2) (circle 1 2 1)))
(show (map string->symbol '("a b" "" "12" "1+" "x|y")) (/ 1 4) (expt 2 -1))
