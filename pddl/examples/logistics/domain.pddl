; Trucks carry packages within a city, and planes carry them between airports.
(define (domain logistics)
  (:requirements :strips :typing)
  (:types city place thing - object
          airport - place
          package vehicle - thing
          truck plane - vehicle)
  (:predicates (at ?t - thing ?p - place) (in ?p - package ?v - vehicle)
               (in-city ?p - place ?c - city)
               (bound-for ?p - package ?l - place))  ; the address label, for a policy to read

  (:action load-truck
    :parameters (?p - package ?t - truck ?l - place)
    :precondition (and (at ?t ?l) (at ?p ?l))
    :effect (and (in ?p ?t) (not (at ?p ?l))))

  (:action unload-truck
    :parameters (?p - package ?t - truck ?l - place)
    :precondition (and (at ?t ?l) (in ?p ?t))
    :effect (and (at ?p ?l) (not (in ?p ?t))))

  (:action drive
    :parameters (?t - truck ?from ?to - place ?c - city)
    :precondition (and (at ?t ?from) (in-city ?from ?c) (in-city ?to ?c))
    :effect (and (not (at ?t ?from)) (at ?t ?to)))

  (:action load-plane
    :parameters (?p - package ?a - plane ?l - airport)
    :precondition (and (at ?a ?l) (at ?p ?l))
    :effect (and (in ?p ?a) (not (at ?p ?l))))

  (:action unload-plane
    :parameters (?p - package ?a - plane ?l - airport)
    :precondition (and (at ?a ?l) (in ?p ?a))
    :effect (and (at ?p ?l) (not (in ?p ?a))))

  (:action fly
    :parameters (?a - plane ?from ?to - airport)
    :precondition (at ?a ?from)
    :effect (and (not (at ?a ?from)) (at ?a ?to))))
