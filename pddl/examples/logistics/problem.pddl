; Fifteen packages in four cities.
(define (problem fifteen-packages)
  (:domain logistics)
  (:objects
    north east south west - city
    north-airport east-airport south-airport west-airport - airport
    north-depot north-shop east-depot east-shop south-depot south-shop west-depot west-shop - place
    north-truck east-truck south-truck west-truck - truck
    jet - plane
    p1 p2 p3 p4 p5 p6 p7 p8 p9 p10 p11 p12 p13 p14 p15 - package)
  (:init
    (in-city north-airport north) (in-city north-depot north) (in-city north-shop north)
    (in-city east-airport east) (in-city east-depot east) (in-city east-shop east)
    (in-city south-airport south) (in-city south-depot south) (in-city south-shop south)
    (in-city west-airport west) (in-city west-depot west) (in-city west-shop west)
    (at north-truck north-depot)
    (at east-truck east-depot)
    (at south-truck south-depot)
    (at west-truck west-depot)
    (at jet north-airport)
    (at p1 east-airport) (bound-for p1 east-depot)
    (at p2 north-depot) (bound-for p2 south-airport)
    (at p3 south-depot) (bound-for p3 north-shop)
    (at p4 north-depot) (bound-for p4 west-shop)
    (at p5 north-airport) (bound-for p5 south-airport)
    (at p6 south-shop) (bound-for p6 east-depot)
    (at p7 north-airport) (bound-for p7 east-airport)
    (at p8 south-shop) (bound-for p8 west-shop)
    (at p9 east-shop) (bound-for p9 east-depot)
    (at p10 north-shop) (bound-for p10 north-depot)
    (at p11 east-depot) (bound-for p11 east-airport)
    (at p12 north-airport) (bound-for p12 west-depot)
    (at p13 east-depot) (bound-for p13 west-shop)
    (at p14 east-airport) (bound-for p14 north-shop)
    (at p15 east-depot) (bound-for p15 west-shop))
  (:goal (and
    (at p1 east-depot) (at p2 south-airport) (at p3 north-shop)
    (at p4 west-shop) (at p5 south-airport) (at p6 east-depot)
    (at p7 east-airport) (at p8 west-shop) (at p9 east-depot)
    (at p10 north-depot) (at p11 east-airport) (at p12 west-depot)
    (at p13 west-shop) (at p14 north-shop) (at p15 west-shop))))
