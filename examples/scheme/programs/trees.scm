;; Binary trees: one that lasts, and many of each depth that do not.

(import (scheme base) (scheme write))

(define (make-tree depth)
  (if (= depth 0) (cons #f #f) (cons (make-tree (- depth 1)) (make-tree (- depth 1)))))

(define (count-nodes tree)
  (if (car tree) (+ 1 (count-nodes (car tree)) (count-nodes (cdr tree))) 1))

(define max-depth 14)
(define lasting (make-tree max-depth))

(do ((depth 4 (+ depth 5))) ((> depth max-depth))
  (let ((trees (expt 2 (+ (- max-depth depth) 4))))
    (do ((i 0 (+ i 1)) (nodes 0 (+ nodes (count-nodes (make-tree depth)))))
        ((= i trees) (write `(,trees trees of depth ,depth have ,nodes nodes)) (newline)))))

(write `(the lasting tree has ,(count-nodes lasting) nodes))
(newline)
