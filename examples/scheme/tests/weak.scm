;; Ephemerons and the weak symbol table. Debian's Guile has no SRFI 124.
(define (show . items) (write items) (newline))
(define (state e) (list (ephemeron-broken? e) (ephemeron-key e) (ephemeron-datum e)))

;; The datum's own reference to the key does not keep it.
(define key (list 'key))
(define entry (make-ephemeron key (cons 'datum key)))
(gc)
(show (ephemeron? entry) (ephemeron? key) (state entry))
(reference-barrier key)
(set! key #f)
(gc)
(show (state entry))

;; Each datum is the next key, so the first key holds the whole chain.
(define first (list 0))
(define chain
  (let link ((key first) (chain '()))
    (if (= (car key) 20)
        chain
        (let ((next (list (+ (car key) 1)))) (link next (cons (make-ephemeron key next) chain))))))
(define (broken) (apply + (map (lambda (e) (if (ephemeron-broken? e) 1 0)) chain)))
(gc)
(show (broken) (ephemeron-datum (car chain)))
(set! first #f)
(gc)
(show (broken))

(define kept (string->symbol "kept at run time"))
(define entries
  (map (lambda (key) (make-ephemeron key (list 'alive)))
       (list kept (string->symbol "dropped") 42 #f)))
(gc)
(show (map ephemeron-datum entries) (eq? kept (string->symbol "kept at run time"))
      (string->symbol "dropped"))
