;; What a generational collector is for: a table that lives long and keeps changing, beside a
;; stream of garbage that dies young. The table is a persistent search tree of word counts.

(import (scheme base) (scheme write))

(define-record-type node
  (make-node word count left right)
  node?
  (word node-word) (count node-count) (left node-left) (right node-right))

;; Copies the path to the word, which turns the old path into garbage.
(define (tally tree word)
  (if (not tree)
      (make-node word 1 #f #f)
      (let ((here (node-word tree)) (count (node-count tree))
            (left (node-left tree)) (right (node-right tree)))
        (cond ((string<? word here) (make-node here count (tally left word) right))
              ((string<? here word) (make-node here count left (tally right word)))
              (else (make-node here (+ count 1) left right))))))

(define (tree-fold f result tree)
  (if tree
      (tree-fold f (f tree (tree-fold f result (node-left tree))) (node-right tree))
      result))

(define seed 2463534242)
(define (random-below n)
  (set! seed (modulo (+ (* seed 1664525) 1013904223) 4294967296))
  (modulo (quotient seed 65536) n))

(define syllables '#("ba" "de" "fi" "go" "hu" "ka" "le" "mi" "no" "pu" "ra" "se" "ti" "vo"))
(define (random-word)
  (do ((n (+ 2 (random-below 3)) (- n 1))
       (parts '() (cons (vector-ref syllables (random-below 14)) parts)))
      ((= n 0) (apply string-append parts))))

(define (commoner a b) (if (> (node-count a) (node-count b)) a b))

(define (report words tree)
  (let ((best (tree-fold commoner tree tree)))
    (for-each display
              (list words " words, " (tree-fold (lambda (node n) (+ n 1)) 0 tree) " different; \""
                    (node-word best) "\" leads with " (node-count best) "\n"))))

(let loop ((words 1) (tree (tally #f (random-word))))
  (when (zero? (remainder words 20000)) (report words tree))
  (when (< words 60000) (loop (+ words 1) (tally tree (random-word)))))
