// Error models: 1 additive, 2 proportional, 3 combined variances, 4 combined SDs, 5 lognormal.
// Location and scale are of DV, or of log DV for the lognormal one. A `nu` of 0 means normal tails.

vector error_location(vector f, int error_model) {
  return error_model == 5 ? log(f) : f;
}

/**
 * The scale of each row's error.
 * @param base sigma_add or sigma_log
 * @param share sigma_prop
 */
vector error_scale(vector f, int error_model, real base, real share) {
  if (error_model == 2) {
    return share * abs(f);
  }
  if (error_model == 3) {
    return sqrt(fma(square(share), square(f), square(base)));
  }
  if (error_model == 4) {
    return fma(share, abs(f), base);
  }
  return rep_vector(base, rows(f));
}

/** The log probability that standard noise lies below r. */
real log_noise_below(real r, real nu) {
  return nu == 0 ? std_normal_lcdf(r) : student_t_lcdf(r | nu, 0, 1);
}

/** The log probability of lying between two limits, of which one may be infinite. */
real log_between(data real low, data real high, real location, real spread, real nu) {
  if (is_nan(location) || is_nan(spread) || is_nan(nu) || is_inf(spread)) {
    return negative_infinity();
  }
  if (spread == 0 || is_inf(location)) {
    return low <= location && location <= high ? 0 : negative_infinity();
  }
  // Reflected, where needed, so that the difference is taken in the lower tail.
  int side = is_inf(high) || location < low ? -1 : 1;
  real near = log_noise_below(side * ((side == 1 ? high : low) - location) / spread, nu);
  if (is_inf(low) || is_inf(high)) {
    return near;
  }
  return log_diff_exp(near, log_noise_below(side * ((side == 1 ? low : high) - location) / spread, nu));
}

/**
 * Each row's log density of DV itself, and its deviance residual, whose derivatives give Gauss-Newton
 * curvature under every error model.
 * @param status Per row: 0 no observation, 1 measured, 2 censored
 * @param y Rows by (value, low limit, high limit, log Jacobian), on the scale of `location`
 * @return -inf, never NaN, where a row is impossible
 */
tuple(vector, vector) score_rows(array[] int status, data matrix y, vector location, vector spread, real nu,
                                 int with_residuals) {
  vector[size(status)] log_density;
  vector[with_residuals ? size(status) : 0] residual;
  real log_peak = nu == 0 ? -0.5 * log(2 * pi())
                          : lgamma(0.5 * (nu + 1)) - lgamma(0.5 * nu) - 0.5 * log(nu * pi());
  for (j in 1 : size(status)) {
    real kernel = 0;
    if (status[j] == 1) {
      real r = (y[j, 1] - location[j]) / spread[j];
      kernel = nu == 0 ? -0.5 * square(r) : -0.5 * (nu + 1) * log1p(square(r) / nu);
      log_density[j] = kernel + log_peak - log(spread[j]) + y[j, 4];
    } else {
      if (status[j] == 2) {
        kernel = log_between(y[j, 2], y[j, 3], location[j], spread[j], nu);
      }
      log_density[j] = kernel;
    }
    if (is_nan(log_density[j])) {
      log_density[j] = negative_infinity();
    }
    if (with_residuals) {
      residual[j] = (status[j] == 1 && y[j, 1] < location[j] ? -1 : 1) * sqrt(abs(2 * kernel));
    }
  }
  return (log_density, residual);
}
