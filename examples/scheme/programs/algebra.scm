;; Differentiates an expression again and again, and evaluates the results in flonums through
;; closures: trees of pairs, then trees of closures, then a flood of numbers.

(import (scheme base) (scheme cxr) (scheme write))

(define (sum a b) (cond ((eqv? a 0) b) ((eqv? b 0) a) (else `(+ ,a ,b))))
(define (product a b)
  (cond ((or (eqv? a 0) (eqv? b 0)) 0) ((eqv? a 1) b) ((eqv? b 1) a) (else `(* ,a ,b))))

(define (derive e)
  (if (pair? e)
      (let ((a (cadr e)))
        (case (car e)
          ((+) (sum (derive a) (derive (caddr e))))
          ((*) (sum (product (derive a) (caddr e)) (product a (derive (caddr e)))))
          ((/) `(/ ,(sum (product (derive a) (caddr e))
                         (product -1 (product a (derive (caddr e)))))
                   ,(product (caddr e) (caddr e))))))
      (if (eq? e 'x) 1 0)))

(define (size e) (if (pair? e) (apply + 1 (map size (cdr e))) 1))

(define (compile e)
  (cond ((pair? e)
         (let ((f (cdr (assq (car e) `((+ . ,+) (* . ,*) (/ . ,/)))))
               (a (compile (cadr e)))
               (b (compile (caddr e))))
           (lambda (x) (f (a x) (b x)))))
        ((symbol? e) (lambda (x) x))
        (else (lambda (x) e))))

(define (integrate f steps)
  (do ((i 0 (+ i 1)) (area 0. (+ area (/ (f (/ (+ i .5) steps)) steps)))) ((= i steps) area)))

(do ((order 0 (+ order 1)) (e '(/ (* x (+ x 3)) (+ 2 (* x x))) (derive e))) ((> order 6))
  (write (list 'order order 'size (size e) 'integral (integrate (compile e) 16)))
  (newline))
