// One, two or three compartments with linear elimination, with or without a depot.
functions {
  #include functions/shared.stan
  #include structures/linear.stan
}
#include blocks/shared.stan
