/**
 * The user's `predict` at each sample of a timeline.
 * @param inputs Per row, its time and then the columns that the structure asked for
 */
vector solve_timeline(tuple(vector, vector, array[] int, array[] int) line, matrix p, array[] int layout,
                      data matrix inputs, int n_rows) {
  vector[n_rows] prediction;
  vector[cols(p)] own;
  for (j in 1 : size(line.3)) {
    int at = line.4[j];
    if (line.3[j] == step_sample()) {
      prediction[at] = predict(inputs[at, 1], inputs[at, 2 : cols(inputs)]', own);
    } else {
      own = p[at]';
    }
  }
  return prediction;
}
