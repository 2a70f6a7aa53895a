;; A least-recently-used cache. Its old buckets and links keep taking young objects, so this
;; program lives on the write barrier.

(import (scheme base) (scheme write))

(define-record-type entry
  (make-entry key text older newer)
  entry?
  (key entry-key) (text entry-text) (older older set-older!) (newer newer set-newer!))

(define capacity 5000)
(define size 0)
(define buckets (make-vector 4093 '()))
(define ring (make-entry #f #f #f #f))

(define (join! a b) (set-newer! a b) (set-older! b a))
(define (unlink! entry) (join! (older entry) (newer entry)))
(define (link-newest! entry) (join! (older ring) entry) (join! entry ring))
(define (bucket-of key) (modulo key (vector-length buckets)))
(define (change-bucket! key change)
  (vector-set! buckets (bucket-of key) (change (vector-ref buckets (bucket-of key)))))

(define (evict! entry)
  (unlink! entry)
  (change-bucket! (entry-key entry)
                  (lambda (bucket)
                    (let without ((rest bucket))
                      (if (eq? (cdar rest) entry)
                          (cdr rest)
                          (cons (car rest) (without (cdr rest))))))))

(define (insert! key)
  (let ((entry (make-entry key (string-append "page-" (number->string key 16)) #f #f)))
    (if (= size capacity) (evict! (newer ring)) (set! size (+ size 1)))
    (change-bucket! key (lambda (bucket) (cons (cons key entry) bucket)))
    entry))

(define hits 0)
(define (fetch key)
  (let ((entry (cond ((assv key (vector-ref buckets (bucket-of key)))
                      => (lambda (found) (set! hits (+ hits 1)) (unlink! (cdr found)) (cdr found)))
                     (else (insert! key)))))
    (link-newest! entry)
    (entry-text entry)))

(join! ring ring)
(do ((i 0 (+ i 1))
     (seed 1 (modulo (* seed 48271) 2147483647))
     (sum 0 (+ sum (string->number (substring (fetch (modulo seed 12000)) 5 6) 16))))
    ((= i 100000)
     (write (list 'hits hits 'sum sum 'oldest (entry-text (newer ring))))
     (newline)))
