// Every program has two roles, chosen by its data. With `n_sets` 0, CmdStan samples the posterior.
// Otherwise BridgeStan evaluates the generated quantities at the points it passes as parameters.
#include blocks/data.stan
#include blocks/posterior.stan
#include blocks/evaluator.stan
