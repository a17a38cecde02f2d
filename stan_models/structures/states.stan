// Any structure but the linear one: states that doses enter, and endpoints that are read off them.
// The structure itself, generated from equations or wrapped around a user's file, defines:
//
//   with_constants    per epoch, the vector k: data columns, what follows from them, and the parameters
//   initial_states    the states at a start
//   settling_states   1 for each state that can have a steady state, 0 for one that only accumulates
//   states_in_piece   the states at some times in a piece, during which no dose starts or stops;
//                     a column for each time, and then `memory`
//   endpoint_value    one endpoint's prediction
//
// `memory` passes from piece to piece. It holds each state's size below which errors do not matter,
// then the solver's step, then the largest dose so far.
#include functions/transit.stan
#include solvers/steady_state.stan

/**
 * The prediction at each sample of a timeline; NaN from wherever a subject cannot be followed.
 * @param layout The numbers of states and of data columns; the places in k of MTT and NTR, or 0 without
 *   transit; then the state that each route enters
 */
vector solve_timeline(tuple(vector, vector, array[] int, array[] int) line, matrix p, array[] int layout,
                      array[] int endpoint) {
  int n = layout[1];
  vector[size(endpoint)] prediction;
  vector[cols(p)] k;
  vector[n] y;
  vector[n] input;
  vector[size(layout) - 4] rate;
  vector[n + 2] memory;
  real clock;
  matrix[6, layout[3] ? most_in_transit() : 0] waiting;
  int n_waiting = 0;
  // While a steady state is sought, what went before it is held aside.
  vector[n] y_aside;
  vector[rows(rate)] rate_aside;
  int n_aside = 0;
  vector[n] y_before;
  matrix[n, n] past_y; // at the ends of the latest periods
  matrix[n, n] past_change;
  int cycle_begins = 0;
  int periods = 0;
  int j = 1;
  while (j <= size(line.3)) {
    int first = j;
    while (j < size(line.3) && line.3[j] == step_sample()) {
      j += 1;
    }
    int kind = line.3[j];
    int last = kind == step_start() ? j - 1 : j;
    real span = last < first ? 0 : fmax(line.1[last], last > first ? line.1[last - 1] : 0);
    if (n && span > 0 && abs(sum(y) + sum(rate)) < positive_infinity()) {
      vector[last - first + 1] times = line.1[first : last];
      times[last - first + 1] = span;
      input = rep_vector(0, n);
      for (route in 1 : rows(rate)) {
        if (rate[route] != 0) {
          input[layout[4 + route]] += rate[route];
          memory[n + 2] = fmax(memory[n + 2], rate[route] * span);
        }
      }
      matrix[6, n_waiting - n_aside] feeding = waiting[ : , (n_aside + 1) : n_waiting];
      matrix[n + 2, rows(times) + 1] path = states_in_piece(y, input, clock, times, k, feeding, memory);
      for (s in first : last) {
        for (i in 1 : n) {
          y[i] = path[i, s - first + 1];
        }
        if (line.3[s] == step_sample()) {
          real time = is_nan(line.2[s]) ? clock + line.1[s] : line.2[s];
          prediction[line.4[s]] = endpoint_value(endpoint[line.4[s]], time, y, k, layout[2]);
        }
      }
      memory = path[ : , rows(times) + 1];
      n_waiting = n_aside;
      for (d in 1 : cols(feeding)) {
        feeding[1, d] += span;
        if (feeding[1, d] < transit_ends(feeding[3, d], feeding[4, d])) {
          n_waiting += 1;
          waiting[ : , n_waiting] = feeding[ : , d];
        }
      }
    } else {
      for (s in first : last) {
        if (n && line.1[s] > 0) {
          y = rep_vector(not_a_number(), n);
        }
        if (line.3[s] == step_sample()) {
          real time = is_nan(line.2[s]) ? clock + line.1[s] : line.2[s];
          prediction[line.4[s]] = endpoint_value(endpoint[line.4[s]], time, y, k, layout[2]);
        }
      }
    }
    clock += cycle_begins ? 0 : span;

    if (kind == step_bolus() || kind == step_rate()) {
      int route = line.4[j];
      real added = kind == step_bolus() ? line.2[j] : line.2[j] - rate[route];
      if (kind == step_rate()) {
        rate[route] = line.2[j];
      } else {
        memory[n + 2] = fmax(memory[n + 2], added);
      }
      if (route == 1 && layout[3] && n_waiting == cols(waiting)) {
        y = rep_vector(not_a_number(), n);
      } else if (route == 1 && layout[3]) {
        n_waiting += 1;
        waiting[ : , n_waiting] = entering_transit(added, kind == step_rate(), k[layout[3]], k[layout[4]]);
      } else if (kind == step_bolus()) {
        y[layout[4 + route]] += added;
      }
    } else if (kind == step_start() || kind == step_change()) {
      for (c in 1 : cols(p)) {
        k[c] = p[line.4[j], c];
      }
      clock = line.2[j];
    } else if (kind == step_empty()) {
      y[line.4[j]] = 0;
    } else if (kind == step_cycle()) {
      y_aside = y;
      rate_aside = rate;
      n_aside = n_waiting;
      cycle_begins = j;
      periods = 0;
      past_change = rep_matrix(not_a_number(), n, n);
    } else if (kind == step_steady()) {
      vector[n] settling = settling_states(n);
      vector[n] size_of = abs(y) + 100 * head(memory, n) + 1e-12 * max(abs(y)) + 1e-300;
      vector[n] change = settling .* (y - y_before);
      periods += 1;
      // Until the first dose has wholly arrived, little change means nothing.
      int warm = !layout[3] || periods * line.2[j] > transit_ends(k[layout[4]] + 1, (k[layout[4]] + 1) / k[layout[3]]);
      matrix[n, n] gains;
      matrix[n, n] slowings;
      for (i in 1 : n) {
        for (back in 1 : n) {
          int c = n + 1 - back;
          gains[i, c] = settling[i] * (y[i] - past_y[i, c]) / size_of[i];
          slowings[i, c] = (past_change[i, c] - change[i]) / size_of[i];
          past_y[i, c] = c > 1 ? past_y[i, c - 1] : y[i];
          past_change[i, c] = c > 1 ? past_change[i, c - 1] : (warm ? change[i] : not_a_number());
        }
      }
      change ./= size_of;
      vector[n] way = way_to_steady(change, gains, slowings);
      int moving = !warm || !has_settled(change, way, periods);
      if (moving && periods < most_periods() && !is_nan(sum(y))) {
        real share = share_to_leap(y, change, way);
        for (i in 1 : n) {
          real ahead = y[i] + share * way[i] * size_of[i];
          y[i] = ahead * y[i] > 0 ? ahead : y[i];
        }
        y_before = y;
        j = cycle_begins;
      } else {
        y = moving ? rep_vector(not_a_number(), n) : y_aside - settling .* initial_states(k, n) + settling .* y;
        rate = rate_aside;
        n_aside = 0;
        cycle_begins = 0;
      }
    }
    if (kind == step_start() || kind == step_cycle()) {
      y = initial_states(k, n);
      rate = rep_vector(0, rows(rate));
      memory = rep_vector(0, n + 2);
      n_waiting = n_aside;
      y_before = y;
    }
    j += 1;
  }
  return prediction;
}
