// A steady state is found by repeating its period, and leaping ahead between repeats. States and their
// changes over a period are divided by the states' sizes here.

int most_periods() { return 500; } // after which there is no steady state
int longest_leap() { return 1000; } // in periods; so that amounts that grow for ever do not come to look settled

/**
 * How far the steady state lies from the end of this period, by Anderson's extrapolation: the blend of
 * recent periods that would change least. With linear rates it is exact after one period for each state.
 * @param gains Per earlier period, the latest first: the states now, less those at its end; NaN for none
 * @param slowings Likewise: its change, less this period's
 */
vector way_to_steady(vector change, matrix gains, matrix slowings) {
  int n = rows(change);
  matrix[n, n] gain = gains;
  matrix[n, n] slowing = slowings;
  vector[n] way = rep_vector(0, n);
  for (j in 1 : n) { // least squares by Gram-Schmidt, as far back as a period shows something new
    real whole = dot_self(slowing[ : , j]);
    for (i in 1 : (j - 1)) {
      real shared = dot_product(slowing[ : , i], slowing[ : , j]) / dot_self(slowing[ : , i]);
      for (r in 1 : n) {
        slowing[r, j] -= shared * slowing[r, i];
        gain[r, j] -= shared * gain[r, i];
      }
    }
    if (!(dot_self(slowing[ : , j]) > 1e-12 * whole)) {
      break;
    }
    way += dot_product(slowing[ : , j], change) / dot_self(slowing[ : , j]) * gain[ : , j];
  }
  return way;
}

/** The tolerance widens, since the solver's own error may keep the last digits moving. */
int has_settled(vector change, vector way, int periods) {
  real tolerance = 1e-7 * (1 + periods / 50.0);
  return max(abs(change)) <= tolerance && max(abs(way)) <= 10 * tolerance;
}

/**
 * The share of the way to take at once. None is taken towards a balance that the states are moving away
 * from, and no state that matters goes through zero.
 */
real share_to_leap(vector y, vector change, vector way) {
  if (!(dot_product(change + way, change) > 0)) {
    return 0;
  }
  real share = fmin(1, longest_leap() * max(abs(change)) / max(abs(way)));
  for (i in 1 : rows(y)) {
    share = y[i] * way[i] < 0 ? fmin(share, 0.9 / abs(way[i])) : share;
  }
  return share;
}
