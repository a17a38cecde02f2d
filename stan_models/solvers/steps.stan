// What both solvers share. An error is judged against a state's size, but never against less than a
// millionth of the largest that it has been.

real step_tolerance() { return 5e-6; }
real negligible_share() { return 1e-6; }
int most_steps() { return 50000; } // in one piece, after which its subject is NaN
int stiff_step_cost() { return 300; } // the explicit steps that a stiff end to a piece is worth

real larger_of(real a, real b) { return a > b ? a : b; }

/** A state as it is reported: below zero by no more than the solver's error, it is zero. */
real reported_state(real y, real negligible) {
  return y < 0 && y > -100 * step_tolerance() * negligible ? 0 : y;
}

/** The next step over this one, from the squared error in tolerances. The fourth root suits both methods. */
real step_ratio(real error) {
  real wanted = 0.87 / sqrt(sqrt(sqrt(error)));
  return wanted > 6 ? 6 : (wanted > 0.1 ? wanted : 0.1);
}

/**
 * Where TIME makes the rates jump, which a long step could pass unseen. Each is a time to stop at,
 * and a longest step.
 * @param now Some functions that are linear in TIME, at the start of a piece. The rates jump where
 *   the first `n_switches` are zero, and repeat each time that another rises by one.
 * @param later The same, one unit of time later
 */
matrix time_limits(vector now, vector later, int n_switches) {
  matrix[rows(now), 2] limits = rep_matrix(positive_infinity(), rows(now), 2);
  for (i in 1 : rows(now)) {
    if (i <= n_switches) {
      limits[i, 1] = now[i] / (now[i] - later[i]);
    } else {
      limits[i, 2] = 0.01 / abs(later[i] - now[i]);
    }
  }
  return limits;
}

/** A step from t, cut short so as to pass over no jump in the rates and no dose that is arriving. */
real limited_step(real step, real t, matrix limits, matrix waiting) {
  real h = step;
  for (i in 1 : rows(limits)) {
    h = limits[i, 2] < h ? limits[i, 2] : h;
    // Stop just short of a jump, then cross it in one tiny step. An error estimate barely notices a slope
    // that was taken on the wrong side.
    real gap = limits[i, 1] - t;
    real margin = 1e-9 * (1 + abs(limits[i, 1]));
    real allowed = gap > 2 * margin ? gap - margin : gap + margin;
    h = allowed > margin / 2 && allowed < h ? allowed : h;
  }
  for (d in 1 : cols(waiting)) {
    real spread = sqrt(waiting[3, d]) / waiting[4, d];
    h = waiting[1, d] + t < waiting[3, d] / waiting[4, d] + spread && spread < h ? spread : h;
  }
  return h;
}

/**
 * The share of the interpolant's quartic term that counts as error. Dormand and Prince's own estimate has
 * zeros, at which it would pass a step that is far too long, such as the first after a dose.
 */
real quartic_share() { return 1.0 / 60; }

/**
 * A state at the share s of a Dormand-Prince step from y to z (Hairer, Norsett and Wanner's DOPRI5).
 * @param first The step's length times the slope at its start; `last` is that at its end
 */
real within_step(real s, real y, real z, real first, real last, real quartic) {
  real rise = z - y;
  real bend = first - rise;
  return y + s * (rise + (1 - s) * (bend + s * (rise - last - bend + (1 - s) * quartic)));
}
