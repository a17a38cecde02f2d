/**
 * The user's `observe` at each sample of a timeline, with amounts moved by the user's `advance`.
 * A steady state is found by repeating its period; one not reached in 3,000 periods gives NaN.
 * @param layout The number of amounts, and where extravascular and intravenous doses enter
 */
vector solve_timeline(tuple(vector, vector, array[] int, array[] int) line, matrix p, array[] int layout,
                      data matrix inputs, int n_rows) {
  int n = layout[1];
  vector[n_rows] concentration;
  vector[cols(p)] own;
  vector[n] amounts;
  vector[n] put_aside;
  vector[n] period_before;
  vector[2] rate;
  vector[2] rate_put_aside;
  real reached = 0; // how far past the last step that was not a sample the amounts are
  int cycle_begins = 0;
  int periods = 0;
  int j = 1;
  while (j <= size(line.3)) {
    int kind = line.3[j];
    if (line.1[j] > reached) {
      vector[n] input = rep_vector(0, n);
      input[layout[2]] += rate[1];
      input[layout[3]] += rate[2];
      real total = sum(amounts) + sum(own) + sum(input);
      amounts = is_nan(total) || is_inf(total) ? rep_vector(not_a_number(), n)
                : advance(amounts, input, line.1[j] - reached, own);
      reached = line.1[j];
    }
    if (kind == step_sample()) {
      concentration[line.4[j]] = observe(amounts, own);
    } else {
      reached = 0;
    }
    if (kind == step_bolus()) {
      amounts[layout[1 + line.4[j]]] += line.2[j];
    } else if (kind == step_rate()) {
      rate[line.4[j]] = line.2[j];
    } else if (kind == step_start() || kind == step_change()) {
      own = p[line.4[j]]';
    } else if (kind == step_cycle()) {
      put_aside = amounts;
      rate_put_aside = rate;
      period_before = rep_vector(0, n);
      cycle_begins = j;
      periods = 0;
    } else if (kind == step_steady()) {
      periods += 1;
      int moving = max(abs(amounts - period_before) - 1e-7 * abs(amounts)) > 1e-12 * max(abs(amounts));
      if (moving && periods < 3000) {
        period_before = amounts;
        j = cycle_begins;
      } else {
        amounts = moving ? rep_vector(not_a_number(), n) : amounts + put_aside;
        rate = rate_put_aside;
      }
    }
    if (kind == step_start() || kind == step_cycle()) {
      amounts = rep_vector(0, n);
      rate = rep_vector(0, 2);
    }
    j += 1;
  }
  return concentration;
}
