// The built-in one-compartment oral model, restated as a user's structure. p holds CL, V and KA.

vector advance(vector amounts, vector input, real dt, vector p) {
  real k = p[1] / p[2];
  real ka = p[3];
  vector[2] steady = [input[1] / ka, sum(input) / k]';
  vector[2] excess = amounts - steady;
  real absorbed = ka * (exp(-k * dt) - exp(-ka * dt)) / (ka - k);
  return steady + [excess[1] * exp(-ka * dt), excess[2] * exp(-k * dt) + excess[1] * absorbed]';
}

real observe(vector amounts, vector p) {
  return amounts[2] / p[2];
}
