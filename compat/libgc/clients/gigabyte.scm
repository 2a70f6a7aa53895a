;; Keeps a gibibyte of lists, and replaces them one by one among short-lived garbage.
;; Prints its longest stall.
(define now get-internal-real-time)
(define last (now))
(define longest 0)

(define (tick!)
  (let ((time (now)))
    (set! longest (max longest (- time last)))
    (set! last time)))

(define lists (make-vector 262144 '()))

(define (refill! place)
  (vector-set! lists place (make-list 256 place))
  (tick!))

(define start (now))
(set! last start)
(do ((place 0 (+ place 1))) ((= place (vector-length lists)))
  (refill! place))
(do ((step 0 (+ step 1))) ((= step 200000))
  (let ((place (modulo (* step 7919) (vector-length lists))))
    (unless (eqv? (car (vector-ref lists place)) place) (error "a list is broken" place))
    (vector-length (list->vector (make-list 1024 step)))
    (refill! place)))

(define (milliseconds time) (/ (* 1000.0 time) internal-time-units-per-second))
(format #t "~a ms in all, longest stall ~a ms\n" (milliseconds (- (now) start)) (milliseconds longest))
