parameters {
  // Sampled
  vector[size(pilot_centre)] w;
  vector[size(pull)] z;
  // Given to the evaluator: parameter tables and standardised effects
  matrix[n_values, n_sets] given_values;
  matrix[n_effects, n_subjects * n_total] given_effects;
}
model {
  #include blocks/unwhiten.stan
  #include blocks/population.stan
  matrix[n_epochs, n_parameters] p = individual_values(typical, eta, parameter_scale, effect_of, epoch);
  #include blocks/predict.stan
  target += log_prior;
  // Stan's own density has much cheaper gradients than `score_rows`, where it applies.
  if (plain_normal && !error_slot[2]) {
    target += normal_lpdf(measured | error_location(f, error_model), sigma_base) + log_jacobian;
  } else if (plain_normal) {
    target += normal_lpdf(measured | f, error_scale(f, error_model, sigma_base, sigma_share));
  } else {
    target += score_rows(status, y, error_location(f, error_model),
                         error_scale(f, error_model, sigma_base, sigma_share), nu, 0).1;
  }
}
