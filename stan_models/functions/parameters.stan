// From the parameter table to subjects' parameters. An epoch is a stretch of one subject's records
// over which covariates and occasion stay the same. Scales: 1 log, 2 logit, 3 natural.

/**
 * Summed log multipliers of covariate effects, epochs by structural parameters.
 * @param term Per effect and target: the target, the form, and the slots of up to two coefficients.
 *   Forms: 1 log-linear in x, 2 linear in x, 3 sigmoid in x, which is then a log covariate.
 * @return NaN where a linear effect would make a parameter negative
 */
matrix covariate_effects(vector values, array[,] int term, data array[] vector x, int n_epochs,
                         int n_parameters) {
  matrix[n_epochs, n_parameters] total = rep_matrix(0, n_epochs, n_parameters);
  for (t in 1 : size(term)) {
    int k = term[t, 1];
    real b = term[t, 2] == 3 ? log(values[term[t, 3]]) : values[term[t, 3]];
    for (e in 1 : n_epochs) {
      if (term[t, 2] == 1) {
        total[e, k] = fma(b, x[t, e], total[e, k]);
      } else if (term[t, 2] == 2) {
        real change = b * x[t, e];
        total[e, k] += change > -1 ? log1p(change) : not_a_number();
      } else {
        total[e, k] -= log1p_exp(values[term[t, 4]] * (b - x[t, e]));
      }
    }
  }
  return total;
}

/** Typical values on their scales, epochs by structural parameters. */
matrix typical_values(vector values, array[] int slot, array[] int scales, matrix effects) {
  matrix[rows(effects), cols(effects)] typical;
  for (k in 1 : cols(effects)) {
    real value = values[slot[k]];
    real centre = scales[k] == 1 ? log(value) : (scales[k] == 2 ? logit(value) : value);
    for (e in 1 : rows(effects)) {
      typical[e, k] = scales[k] == 3 ? centre * exp(effects[e, k]) : centre + effects[e, k];
    }
  }
  return typical;
}

/**
 * The Cholesky factor of the covariance of a subject's effects.
 * @param sd_slot Each effect's SD in the table
 * @param partial_slot Below the diagonal, the slot of a pair's partial correlation, or 0 for none
 */
matrix effects_cholesky(vector values, array[] int sd_slot, array[,] int partial_slot) {
  matrix[size(sd_slot), size(sd_slot)] root = rep_matrix(0, size(sd_slot), size(sd_slot));
  for (a in 1 : size(sd_slot)) {
    real remaining = values[sd_slot[a]];
    for (b in 1 : (a - 1)) {
      if (partial_slot[a, b]) {
        root[a, b] = remaining * values[partial_slot[a, b]];
        remaining *= sqrt(1 - square(values[partial_slot[a, b]]));
      }
    }
    root[a, a] = remaining;
  }
  return root;
}

/**
 * Subjects' parameters on their natural scale, epochs by structural parameters.
 * @param eta Effects by subjects
 * @param effect_of Per parameter, the row of eta with its subject effect and the row with its first
 *   occasion's effect; 0 for none
 * @param epoch Per epoch, its subject and how many rows of eta its occasion lies past the first
 */
matrix individual_values(matrix typical, matrix eta, array[] int scales, array[,] int effect_of,
                         array[,] int epoch) {
  matrix[rows(typical), cols(typical)] p = typical;
  for (k in 1 : cols(typical)) {
    for (e in 1 : rows(typical)) {
      if (effect_of[k, 1]) {
        p[e, k] += eta[effect_of[k, 1], epoch[e, 1]];
      }
      if (effect_of[k, 2]) {
        p[e, k] += eta[effect_of[k, 2] + epoch[e, 2], epoch[e, 1]];
      }
      if (scales[k] == 1) {
        p[e, k] = exp(p[e, k]);
      } else if (scales[k] == 2) {
        p[e, k] = inv_logit(p[e, k]);
      }
    }
  }
  return p;
}
