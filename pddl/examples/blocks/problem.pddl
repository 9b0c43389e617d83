;   c
;   a   e            a
;   b   d     to     b   d
;                    c   e
(define (problem two-towers)
  (:domain blocks)
  (:objects a b c d e - block)
  (:init (handempty)
         (ontable b) (on a b) (on c a) (clear c)
         (ontable d) (on e d) (clear e))
  (:goal (and (on a b) (on b c) (on d e))))
