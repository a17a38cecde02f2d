// Linear compartments. Whatever their number, the central concentration is a sum of decaying modes plus
// the plateau of any infusion, so the state is one coefficient per mode, and each step is a few products.
// Columns of p: CL, V, then Q and VP for each peripheral compartment, then KA if there is a depot.

/**
 * Per mode, slowest first: its rate, and its concentration after a unit central bolus. The third column has
 * each peripheral compartment's rate of return.
 */
matrix disposition(matrix p, int e, int n) {
  matrix[n, 3] modes;
  real dilution = inv(p[e, 2]);
  real k10 = p[e, 1] * dilution;
  if (n == 1) {
    modes[1, 1] = k10;
    modes[1, 2] = dilution;
  } else if (n == 2) {
    // Written so that nothing cancels when the rates are far apart.
    real k12 = p[e, 3] * dilution;
    real k21 = p[e, 3] / p[e, 4];
    real outflow = k10 + k12;
    real excess = outflow - k21;
    real coupling = k12 * k21;
    real gap = sqrt(fma(4, coupling, square(excess)));
    int minor = excess > 0 ? 1 : 2;
    modes[2, 1] = 0.5 * (outflow + k21 + gap);
    modes[1, 1] = k10 * k21 / modes[2, 1];
    modes[minor, 2] = 2 * dilution * coupling / (gap * (gap + abs(excess)));
    modes[3 - minor, 2] = dilution - modes[minor, 2];
    modes[2, 3] = k21;
  } else {
    // The fastest rate by Viete's formula, and the others from it, so that each has full relative precision.
    // Rates that all but coincide are kept apart, and the shares are those of the rates as found.
    real k12 = p[e, 3] * dilution;
    real k21 = p[e, 3] / p[e, 4];
    real k13 = p[e, 5] * dilution;
    real k31 = p[e, 5] / p[e, 6];
    // Two equal rates of return would hide one mode from the central compartment, so shrink one volume.
    if (abs(k31 - k21) < 1e-7 * k21) {
      k31 *= 1 + 2e-7;
    }
    modes[2, 3] = k21;
    modes[3, 3] = k31;
    real centre = (k10 + k12 + k13 + k21 + k31) / 3;
    real pairs = (k10 + k13 + k31) * k21 + (k10 + k12) * k31;
    real product = k10 * k21 * k31;
    real radius = sqrt(fmax(square(centre) - pairs / 3, 1e-12 * square(centre)));
    real cosine = (centre * (square(centre) - pairs / 2) + product / 2) / (radius * square(radius));
    modes[3, 1] = centre + 2 * radius * cos(acos(fmin(fmax(cosine, 1e-14 - 1), 1 - 1e-14)) / 3);
    product /= modes[3, 1];
    real half = 0.5 * (pairs - product) / modes[3, 1];
    modes[2, 1] = half + sqrt(fmax(square(half) - product, 1e-14 * square(half)));
    modes[1, 1] = product / modes[2, 1];
    for (m in 1 : 3) {
      modes[m, 2] = dilution * (k21 - modes[m, 1]) * (k31 - modes[m, 1])
                    / ((modes[m % 3 + 1, 1] - modes[m, 1]) * (modes[(m + 1) % 3 + 1, 1] - modes[m, 1]));
    }
  }
  return modes;
}

/**
 * The modes' concentrations under one disposition that hold the same amounts as x does under another, for
 * the same central volume. The Laplace transform of x is a ratio of polynomials, whose numerator gives, at
 * each return rate, what that compartment is sending back.
 */
vector carry_amounts(vector x, matrix before, matrix after) {
  int n = rows(x);
  real central = sum(x);
  real second = 0;
  real third = 0;
  for (m in 1 : n) {
    real other = before[m % n + 1, 1];
    if (n == 2) {
      second += x[m] * (other - before[2, 3]);
    } else {
      real last = before[(m + 1) % n + 1, 1];
      second += x[m] * (other - before[2, 3]) * (last - before[2, 3]) / (before[3, 3] - before[2, 3]);
      third += x[m] * (other - before[3, 3]) * (last - before[3, 3]) / (before[2, 3] - before[3, 3]);
    }
  }
  second *= after[2, 3] / before[2, 3];
  third *= after[n, 3] / before[n, 3];
  vector[n] carried;
  for (m in 1 : n) {
    real rate = after[m, 1];
    carried[m] = fma(central, after[2, 3] - rate, second);
    if (n == 3) {
      carried[m] = fma(carried[m], after[3, 3] - rate, third * (after[2, 3] - rate)) / (after[(m + 1) % n + 1, 1] - rate);
    }
    carried[m] /= after[m % n + 1, 1] - rate;
  }
  return carried;
}

matrix with_constants(matrix p, array[] vector column) {
  return p;
}

/**
 * Amount per volume in the central compartment at each sample of a timeline.
 * @param layout The number of compartments, and whether there is a depot
 */
vector solve_timeline(tuple(vector, vector, array[] int, array[] int) line, matrix p, array[] int layout,
                      array[] int endpoint) {
  int n = layout[1];
  int has_depot = layout[2];
  vector[size(endpoint)] concentration;
  real zero = 0;
  // The depot is one more mode, the last. Its coefficient is its amount, and `depot_gain` scales it.
  int depot = n + 1;
  matrix[n, 3] modes;
  vector[n + has_depot] decay;
  matrix[n + has_depot, 2] response; // to a unit bolus by each route
  real depot_gain;
  real from_depot;
  vector[n + has_depot] state;
  vector[n + has_depot] put_aside;
  vector[2] rate;
  vector[2] rate_put_aside;
  real plateau;
  int is_empty = 1;
  int e = 0;
  for (j in 1 : size(line.3)) {
    int kind = line.3[j];
    if (kind == step_sample()) {
      real c = plateau;
      if (!is_empty) {
        for (m in 1 : n) {
          c = fma(state[m], exp(decay[m] * line.1[j]), c);
        }
        if (has_depot) {
          if (line.3[j - 1] != step_sample()) {
            from_depot = depot_gain * state[depot];
          }
          c = fma(from_depot, exp(decay[depot] * line.1[j]), c);
        }
      }
      // At the instant that the first input begins, the terms cancel only to rounding error.
      concentration[line.4[j]] = c < 0 || (line.1[j] == 0 && c < 1e-13 * sum(abs(state[1 : n]))) ? zero : c;
      continue;
    }
    if (line.1[j] > 0 && !is_empty) {
      for (m in 1 : (n + has_depot)) {
        state[m] *= exp(decay[m] * line.1[j]);
      }
    }
    if (kind == step_bolus() || kind == step_rate()) {
      int route = line.4[j];
      for (m in 1 : (route == 1 ? n + has_depot : n)) {
        state[m] = kind == step_bolus() ? fma(line.2[j], response[m, route], state[m])
                   : fma(line.2[j] - rate[route], response[m, route] / decay[m], state[m]);
      }
      if (kind == step_rate()) {
        rate[route] = line.2[j];
        plateau = (rate[1] + rate[2]) / p[e, 1];
      }
      is_empty = 0;
    } else if (kind == step_start() || kind == step_change()) {
      int carrying = kind == step_change() && !is_empty;
      matrix[n, 3] next_modes = disposition(p, line.4[j], n);
      if (carrying) { // to the concentration that each mode really holds, and the depot's real amount
        for (m in 1 : n) {
          state[m] -= (rate[1] + rate[2]) * response[m, 2] / decay[m]
                      + (has_depot ? response[m, 1] * state[depot] : zero);
        }
        if (has_depot) {
          state[depot] -= rate[1] / decay[depot];
        }
        if (n > 1) {
          state[1 : n] = carry_amounts(state[1 : n], modes, next_modes);
        }
        for (m in 1 : n) {
          state[m] *= p[e, 2] / p[line.4[j], 2];
        }
      }
      e = line.4[j];
      modes = next_modes;
      real ka = has_depot ? p[e, 2 * n + 1] : zero;
      for (m in 1 : (has_depot ? n : 0)) {
        // The formula divides by this difference. The nudge changes a concentration by about 1e-6.
        real ratio = ka / modes[m, 1];
        if (ratio > 1 - 1e-6 && ratio < 1 + 1e-6) {
          ka += 2e-6 * modes[m, 1];
        }
      }
      depot_gain = zero;
      for (m in 1 : n) {
        decay[m] = -modes[m, 1];
        response[m, 2] = modes[m, 2];
        response[m, 1] = has_depot ? modes[m, 2] * ka / (ka - modes[m, 1]) : modes[m, 2];
        if (has_depot) {
          depot_gain -= response[m, 1];
        }
      }
      if (has_depot) {
        decay[depot] = -ka;
        response[depot, 1] = 1;
      }
      if (carrying) {
        if (has_depot) {
          state[depot] += rate[1] / decay[depot];
        }
        for (m in 1 : n) {
          state[m] += (rate[1] + rate[2]) * response[m, 2] / decay[m]
                      + (has_depot ? response[m, 1] * state[depot] : zero);
        }
        plateau = (rate[1] + rate[2]) / p[e, 1];
      }
    } else if (kind == step_cycle()) {
      put_aside = state;
      rate_put_aside = rate;
    } else if (kind == step_steady()) {
      for (m in 1 : (n + has_depot)) {
        state[m] = put_aside[m] - state[m] / expm1(decay[m] * line.2[j]);
      }
      rate = rate_put_aside;
      plateau = (rate[1] + rate[2]) / p[e, 1];
    }
    if (kind == step_start() || kind == step_cycle()) {
      for (m in 1 : (n + has_depot)) {
        state[m] = zero;
      }
      rate[1] = zero;
      rate[2] = zero;
      plateau = zero;
      is_empty = 1;
    }
  }
  return concentration;
}
