// From the subjects' parameters `p`, each row's prediction `f`. Included by both of the program's roles.
vector[n_rows] f;
if (fixed_dosing) {
  f = solve_timeline(fixed_line, p, layout, inputs, n_rows);
} else {
  f = solve_timeline(timeline(record_time, record, dose, dose_about, epoch_end, dosing_slot, p), p, layout,
                     inputs, n_rows);
}
if (unit_factor != 1) {
  f *= unit_factor;
}
