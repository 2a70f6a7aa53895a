;; The procedures that call other procedures, and those that are shorter in Scheme than in C.
;; It is built into the interpreter. Names that start with % are for its own use.

(define complex? number?)
(define real? number?)
(define exact->inexact inexact)
(define inexact->exact exact)
(define truncate-quotient quotient)
(define truncate-remainder remainder)
(define floor-remainder modulo)
(define char-foldcase char-downcase)
(define string-foldcase string-downcase)
(define write-simple write)

(define (call-with-values producer consumer) (apply consumer (%values->list (producer))))

;;; Numbers

(define (floor/ n d) (values (floor-quotient n d) (modulo n d)))
(define (truncate/ n d) (values (quotient n d) (remainder n d)))
(define (%fold f result items)
  (if (null? items) result (%fold f (f result (car items)) (cdr items))))
(define (%gcd a b) (if (zero? b) (+ (abs a) b) (%gcd b (remainder a b))))
(define (%lcm a b) (if (zero? b) b (abs (* a (quotient b (%gcd a b))))))
(define (gcd . numbers) (%fold %gcd 0 numbers))
(define (lcm . numbers) (%fold %lcm 1 numbers))
(define (exact-integer-sqrt n)
  (do ((root (exact (floor (sqrt n))) (- root 1)))
      ((or (zero? root) (<= root (quotient n root))) (values root (- n (square root))))))
(define (digit-value c) (and (char-numeric? c) (- (char->integer c) 48)))

;;; Lists

(define (make-list k . fill) (vector->list (apply make-vector k fill)))
(define (list-tail items k) (if (zero? k) items (list-tail (cdr items) (- k 1))))
(define (list-ref items k) (car (list-tail items k)))
(define (list-set! items k item) (set-car! (list-tail items k) item))
(define (list-copy items)
  (do ((rest items (cdr rest)) (copy '() (cons (car rest) copy)))
      ((not (pair? rest)) (%fold (lambda (tail item) (cons item tail)) rest copy))))

(define (%find matches? items)
  (and (pair? items) (if (matches? (car items)) items (%find matches? (cdr items)))))
(define %member member)
(define %assoc assoc)
(define (member x items . same?)
  (if (null? same?) (%member x items) (%find (lambda (y) ((car same?) x y)) items)))
(define (assoc x items . same?)
  (if (null? same?)
      (%assoc x items)
      (cond ((%find (lambda (y) ((car same?) x (car y))) items) => car) (else #f))))

;;; Mapping

(define (map f items . others)
  (if (null? others)
      (do ((items items (cdr items)) (results '() (cons (f (car items)) results)))
          ((null? items) (reverse results)))
      (do ((lists (cons items others) (map cdr lists))
           (results '() (cons (apply f (map car lists)) results)))
          ((memv '() lists) (reverse results)))))
(define (for-each f items . others)
  (if (null? others)
      (do ((items items (cdr items))) ((null? items)) (f (car items)))
      (do ((lists (cons items others) (map cdr lists))) ((memv '() lists))
        (apply f (map car lists)))))
(define (vector-map f . vectors) (list->vector (apply map f (map vector->list vectors))))
(define (string-map f . strings) (list->string (apply map f (map string->list strings))))
(define (vector-for-each f . vectors) (apply for-each f (map vector->list vectors)))
(define (string-for-each f . strings) (apply for-each f (map string->list strings)))

;;; case-lambda and parameterize compile to calls of these

(define (%case-lambda . clauses)
  (lambda args
    (let ((found (%find (lambda (clause) (%accepts? clause (length args))) clauses)))
      (if found (apply (car found) args) (error "no clause of case-lambda takes" args)))))

;; Given two arguments, a parameter takes a value, converted or not, and returns its old one.
(define (make-parameter initial . converter)
  (define (convert new) (if (null? converter) new ((car converter) new)))
  (define current (convert initial))
  (case-lambda
    (() current)
    ((new convert?) (let ((old current)) (set! current (if convert? (convert new) new)) old))))
(define (%parameterize body . settings)
  (if (null? settings)
      (body)
      (let* ((old ((car settings) (cadr settings) #t))
             (result (apply %parameterize body (cddr settings))))
        ((car settings) old #f)
        result)))
