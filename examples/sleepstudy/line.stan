// A straight line in time. p holds its intercept and slope.

real predict(real time, vector x, vector p) {
  return p[1] + p[2] * time;
}
