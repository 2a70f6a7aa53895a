;; Deep recursion and long lists need no C stack.
(import (scheme base) (scheme write))
(define (show . items) (write items) (newline))

(define (count-down n) (if (= n 0) '() (cons n (count-down (- n 1)))))
(define long (count-down 100000))
(show (length (append long long)) (equal? long (map (lambda (x) x) long)) (apply + long)
      (length (list-copy long)) (car (member 1 long)))
