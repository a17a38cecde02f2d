#include functions/priors.stan
#include functions/parameters.stan
#include functions/whitening.stan
#include functions/dosing.stan
#include functions/error.stan
#include functions/exposure.stan
