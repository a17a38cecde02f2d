// Changes of variables that make the posterior close to standard normal. Each is exact whatever the pilot
// says: a poor pilot costs speed, never correctness.

/**
 * Coordinates whose tails are stretched quadratically, and the log Jacobian. This makes an exponential
 * tail normal, such as that of the log of an SD which may be close to zero.
 * @param stretch Per coordinate, the squared strength below and above zero
 */
tuple(vector, real) stretch_tails(vector w, data matrix stretch) {
  vector[rows(w)] stretched = w;
  real slope = 1;
  for (k in 1 : rows(w)) {
    if (stretch[k, w[k] < 0 ? 1 : 2] > 0) {
      real growth = sqrt(1 + stretch[k, w[k] < 0 ? 1 : 2] * square(w[k]));
      stretched[k] *= growth;
      slope *= 2 * growth - inv(growth);
    }
  }
  return (stretched, log(slope));
}

/**
 * What to subtract from both log sigma_add and log sigma_prop to straighten their posterior. The data fix
 * the total error far better than its parts, so the pair lies on a sharply bent curve. The Jacobian is 1.
 * @param lean How far the log of their ratio is from the pilot's
 * @param share The additive part's share of the error at the pilot, for some typical rows
 * @param power 2 when variances add, 1 when SDs do
 */
real error_bend(real lean, data vector share, int power) {
  return mean(log1p(share * expm1(power * lean))) / power - mean(share) * lean;
}

/**
 * Subjects' effects from coordinates in which their posterior is close to standard normal.
 *
 * A pilot approximates subject i's log likelihood by c (pull_i' eta - eta' curvature_i eta / 2). With
 * P = c curvature_i + the population precision, eta = P^-1 c pull_i + chol(P)'^-1 z.
 *
 * @param z Each subject's `n_own` coordinates, one subject after another; `pull` is laid out alike
 * @param log_c The log of c, which follows the residual error's size
 * @return Effects by subjects, 0 past a subject's own; and the log Jacobian
 */
tuple(matrix, real) unwhiten(vector z, vector pull, data array[] matrix curvature, real log_c,
                             matrix precision, array[] int n_own) {
  int d = rows(precision);
  matrix[d, d] prior = precision * exp(-log_c);
  real spread = exp(-0.5 * log_c);
  matrix[d, size(n_own)] eta = rep_matrix(0, d, size(n_own));
  vector[rows(z)] inverse_diagonal;
  // Scalar loops, because matrix functions cost several times as much on matrices this small.
  matrix[d, d] root;
  vector[d] y;
  int at = 0;
  for (i in 1 : size(n_own)) {
    for (a in 1 : n_own[i]) {
      real solved = pull[at + a];
      for (b in 1 : a) {
        real entry = curvature[i, a, b] + prior[a, b];
        for (k in 1 : (b - 1)) {
          entry -= root[a, k] * root[b, k];
        }
        if (b < a) {
          root[a, b] = entry * inverse_diagonal[at + b];
          solved -= root[a, b] * y[b];
        } else {
          inverse_diagonal[at + a] = inv_sqrt(entry);
        }
      }
      y[a] = solved * inverse_diagonal[at + a];
    }
    for (back in 1 : n_own[i]) {
      int a = n_own[i] + 1 - back;
      real solved = fma(spread, z[at + a], y[a]);
      for (b in (a + 1) : n_own[i]) {
        solved -= root[b, a] * eta[b, i];
      }
      eta[a, i] = solved * inverse_diagonal[at + a];
    }
    at += n_own[i];
  }
  return (eta, sum(log(inverse_diagonal)) - 0.5 * rows(z) * log_c);
}
