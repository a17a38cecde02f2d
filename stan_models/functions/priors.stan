/**
 * A value in (low, high) from an unconstrained one, and the log Jacobian.
 * Either bound may be infinite.
 */
tuple(real, real) constrain_value(real u, data real low, data real high) {
  if (is_inf(low) && is_inf(high)) {
    return (u, 0.0);
  }
  if (is_inf(high)) {
    return (low + exp(u), u);
  }
  if (is_inf(low)) {
    return (high - exp(u), u);
  }
  return (low + (high - low) * inv_logit(u), log(high - low) + log_inv_logit(u) + log1m_inv_logit(u));
}

/**
 * A prior's log density, normalised on its range.
 * @param family 1 lognormal, 2 normal, 3 gamma, 4 Student-t, 5 beta stretched over the range
 * @param prior Three arguments, the range's two ends, and the family's log probability of the range
 */
real prior_log_density(real x, int family, data array[] real prior) {
  if (family == 1) {
    return lognormal_lpdf(x | prior[1], prior[2]) - prior[6];
  }
  if (family == 2) {
    return normal_lpdf(x | prior[1], prior[2]) - prior[6];
  }
  if (family == 3) {
    return gamma_lpdf(x | prior[1], prior[2]) - prior[6];
  }
  if (family == 4) {
    return student_t_lpdf(x | prior[1], prior[2], prior[3]) - prior[6];
  }
  return beta_lpdf((x - prior[4]) / (prior[5] - prior[4]) | prior[1], prior[2]) - log(prior[5] - prior[4]);
}

/**
 * The whole parameter table, and the log prior density of its unconstrained estimated entries.
 * @param fixed_values The table, with anything in the estimated slots
 */
tuple(vector, real) population_values(vector u, data vector fixed_values, array[] int slot,
                                      array[] int family, data array[,] real prior) {
  vector[rows(fixed_values)] values = fixed_values;
  real log_prior = 0;
  for (k in 1 : rows(u)) {
    tuple(real, real) constrained = constrain_value(u[k], prior[k, 4], prior[k, 5]);
    values[slot[k]] = constrained.1;
    log_prior += constrained.2 + prior_log_density(constrained.1, family[k], prior[k]);
  }
  return (values, log_prior);
}
