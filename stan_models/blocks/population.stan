// From `values`, what all subjects share. Included by both of the program's roles.
matrix[n_epochs, n_parameters] typical;
if (n_free_terms) {
  typical = typical_values(values, parameter_slot, parameter_scale, fixed_effects
                           + covariate_effects(values, free_term, free_term_x, n_epochs, n_parameters));
} else {
  typical = typical_values(values, parameter_slot, parameter_scale, fixed_effects);
}
real sigma_base = error_slot[1] ? values[error_slot[1]] : 0;
real sigma_share = error_slot[2] ? values[error_slot[2]] : 0;
real nu = error_slot[3] ? values[error_slot[3]] : 0;
