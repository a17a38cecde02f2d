// Absorption through a chain of transit compartments into one central compartment, which is the
// last of the amounts. p holds CL, V and the mean transit time MTT.

/**
 * The share of an amount that is in the central compartment after a time, when it began with
 * `steps` transfers to go. x and y are that time multiplied by the transit and elimination rates.
 */
real share_arrived(int steps, real x, real y) {
  real share;
  if (abs(x - y) < 0.5) { // a series, because the closed form divides by x - y
    real term = exp(-x) / tgamma(steps + 1);
    share = term;
    for (j in 1 : 12) {
      term *= (x - y) / (steps + j);
      share += term;
    }
  } else {
    share = exp(-y);
    for (m in 1 : steps) {
      share = (share - exp(-x) / tgamma(m)) / (x - y);
    }
  }
  return x ^ steps * share;
}

vector advance(vector amounts, vector input, real dt, vector p) {
  int n = rows(amounts) - 1;
  real ktr = n / p[3];
  real k = p[1] / p[2];
  // Constant inputs have a steady state, and what differs from it decays as a dose does.
  vector[n + 1] steady = cumulative_sum(input) ./ append_row(rep_vector(ktr, n), k);
  vector[n + 1] excess = amounts - steady;
  vector[n + 1] later = steady;
  real poisson = exp(-ktr * dt);
  for (moves in 0 : (n - 1)) {
    later[(1 + moves) : n] += poisson * excess[1 : (n - moves)];
    poisson *= ktr * dt / (moves + 1);
  }
  for (i in 1 : (n + 1)) {
    later[n + 1] += excess[i] * (i > n ? exp(-k * dt) : share_arrived(n + 1 - i, ktr * dt, k * dt));
  }
  return later;
}

real observe(vector amounts, vector p) {
  return amounts[rows(amounts)] / p[2];
}
