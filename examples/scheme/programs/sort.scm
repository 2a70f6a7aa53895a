;; Merge sort and a stream of primes. Merging recurses as deep as the list is long, so the
;; collector meets a tall stack full of young objects.

(import (scheme base) (scheme write))

(define (merge a b)
  (cond ((null? a) b)
        ((null? b) a)
        ((< (car b) (car a)) (cons (car b) (merge a (cdr b))))
        (else (cons (car a) (merge (cdr a) b)))))

(define (split items)
  (let loop ((rest items) (left '()) (right '()))
    (if (null? rest) (values left right) (loop (cdr rest) (cons (car rest) right) left))))

(define (sort items)
  (if (or (null? items) (null? (cdr items)))
      items
      (let-values (((left right) (split items))) (merge (sort left) (sort right)))))

(define sorted
  (do ((i 0 (+ i 1)) (seed 7 (modulo (* seed 16807) 2147483647)) (items '() (cons seed items)))
      ((= i 30000) (sort items))))
(write (list (apply <= sorted) (length sorted) (car sorted) (list-ref sorted 15000)))
(newline)

;; A stream is a pair of a value and a thunk.
(define (integers n) (cons n (lambda () (integers (+ n 1)))))
(define (without-multiples n stream)
  (if (zero? (remainder (car stream) n))
      (without-multiples n ((cdr stream)))
      (cons (car stream) (lambda () (without-multiples n ((cdr stream)))))))
(do ((i 1 (+ i 1)) (stream (integers 2) (without-multiples (car stream) stream)))
    ((= i 600) (write (car stream)) (newline)))
