// Exposure over a window. Between two steps of a timeline the concentration is smooth, and changes
// fastest at first, so each such piece is cut into panels that widen geometrically.

/** Where a piece is evaluated, as shares of its length: 48 panels, each with its midpoint. */
vector piece_nodes() {
  vector[49] edges = expm1(linspaced_vector(49, 0, 9.5)) / expm1(9.5);
  vector[97] nodes;
  for (k in 1 : 97) {
    nodes[k] = 0.5 * (edges[(k + 1) %/% 2] + edges[k %/% 2 + 1]);
  }
  return nodes;
}

/** Per step, the subject in whose window the piece that it ends lies; or 0. */
array[] int window_pieces(tuple(vector, vector, array[] int, array[] int) line) {
  array[size(line.3)] int owner = rep_array(0, size(line.3));
  int subject = 0;
  int in_cycle = 0;
  for (j in 1 : size(line.3)) {
    int kind = line.3[j];
    if (!in_cycle && kind != step_sample() && line.1[j] > 0) {
      owner[j] = subject;
    }
    in_cycle = kind == step_cycle() || (in_cycle && kind != step_steady());
    if (kind == step_open() || kind == step_close()) {
      subject = kind == step_open() ? line.4[j] : 0;
    }
  }
  return owner;
}

/** A timeline that has no samples, with one added at each node of each piece in a window. */
tuple(vector, vector, array[] int, array[] int) with_nodes(
    tuple(vector, vector, array[] int, array[] int) line, array[] int owner, vector nodes, int n_rows) {
  int total = size(owner) + n_rows;
  vector[total] elapsed;
  vector[total] amount = rep_vector(0, total);
  array[total] int kind = rep_array(step_sample(), total);
  array[total] int index;
  int n = 0;
  for (j in 1 : size(owner)) {
    for (k in 1 : (owner[j] ? rows(nodes) : 0)) {
      n += 1;
      elapsed[n] = nodes[k] * line.1[j];
      index[n] = n - j + 1;
    }
    n += 1;
    elapsed[n] = line.1[j];
    amount[n] = line.2[j];
    kind[n] = line.3[j];
    index[n] = line.4[j];
  }
  return (elapsed, amount, kind, index);
}

/** Slope and bend of the parabola through (-1, log a), (0, log b) and (1, log c). */
tuple(real, real) log_parabola(real a, real b, real c) {
  return (0.5 * log(c / a), 0.5 * (log(a / b) + log(c / b)));
}

/** The value at a panel's turning point, or its middle value if it has none. */
real panel_extreme(real a, real b, real c) {
  // No parabola turns inside a panel whose halves rise, or fall, by similar amounts.
  if (!(a > 0 && b > 0 && c > 0)
      || ((b - a) * (c - b) > 0 && abs(c - b) < 2 * abs(b - a) && abs(b - a) < 2 * abs(c - b))) {
    return b;
  }
  tuple(real, real) curve = log_parabola(a, b, c);
  return abs(curve.1) < 2 * abs(curve.2) ? b * exp(-0.25 * square(curve.1) / curve.2) : b;
}

/** The share of a panel that lies above a threshold that it crosses. */
real panel_above(real a, real b, real c, real threshold) {
  if (!(a > 0 && b > 0 && c > 0)) {
    return fmin(1, fmax(0, (fmax(a, c) - threshold) / abs(c - a)));
  }
  tuple(real, real) curve = log_parabola(a, b, c);
  real gap = log(b / threshold);
  real q = -0.5 * (curve.1 + (curve.1 < 0 ? -1 : 1) * sqrt(fmax(0, square(curve.1) - 4 * curve.2 * gap)));
  real between = 0.5 * abs(fmin(1, fmax(-1, gap / q)) - fmin(1, fmax(-1, q / curve.2)));
  return curve.2 < 0 ? between : 1 - between;
}

/**
 * Per subject: AUC, peak, trough and time above the threshold.
 * @param c Concentrations at the samples of `with_nodes`
 */
matrix summarise_windows(vector c, vector elapsed, array[] int owner, vector nodes, real threshold,
                         int n_subjects) {
  matrix[4, n_subjects] summary = rep_matrix([0, negative_infinity(), positive_infinity(), 0]', n_subjects);
  int at = 0;
  for (j in 1 : size(owner)) {
    int i = owner[j];
    for (panel in 1 : (i ? rows(nodes) %/% 2 : 0)) {
      int k = at + 2 * panel;
      real width = (nodes[2 * panel + 1] - nodes[2 * panel - 1]) * elapsed[j];
      real extreme = panel == 1 ? c[k] : panel_extreme(c[k - 1], c[k], c[k + 1]);
      summary[1, i] += width * (c[k - 1] + 4 * c[k] + c[k + 1]) / 6;
      real low = extreme;
      real high = extreme;
      for (node in (k - 1) : (k + 1)) {
        low = c[node] < low ? c[node] : low;
        high = c[node] > high ? c[node] : high;
      }
      summary[2, i] = high > summary[2, i] ? high : summary[2, i];
      summary[3, i] = low < summary[3, i] ? low : summary[3, i];
      if (high > threshold) {
        summary[4, i] += low > threshold ? width : width * panel_above(c[k - 1], c[k], c[k + 1], threshold);
      }
    }
    at += i ? rows(nodes) : 0;
  }
  return summary;
}

/** Per subject, the exposure within the windows of a timeline that has no samples. */
matrix window_exposure(tuple(vector, vector, array[] int, array[] int) line, matrix p, array[] int layout,
                       data matrix inputs, vector nodes, real unit_factor, real threshold, int n_subjects) {
  array[size(line.3)] int owner = window_pieces(line);
  int n_rows = 0;
  for (i in owner) {
    n_rows += i ? rows(nodes) : 0;
  }
  vector[n_rows] c = solve_timeline(with_nodes(line, owner, nodes, n_rows), p, layout, inputs, n_rows);
  return summarise_windows(unit_factor * c, line.1, owner, nodes, threshold, n_subjects);
}
