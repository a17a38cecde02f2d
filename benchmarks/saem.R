# nlmixr2's SAEM with default settings on one thread: Rscript saem.R MODEL DATA
# The last line is the fit's CPU seconds, with its compilation and tables but not R's start-up.
# Starting values are the medians of our priors.
suppressMessages(library(nlmixr2))
rxode2::setRxThreads(1)
data.table::setDTthreads(1)

saturable120 <- function() {
  ini({
    log_vmax <- log(700); log_km <- log(400); log_v <- log(50)
    eta_vmax ~ 0.1; eta_km ~ 0.1; eta_v ~ 0.1
    sigma_prop <- 0.2
  })
  model({
    vmax <- exp(log_vmax + eta_vmax)
    km <- exp(log_km + eta_km)
    v <- exp(log_v + eta_v)
    cp <- central / v
    d/dt(central) <- -vmax * cp / (km + cp)
    cp ~ prop(sigma_prop)
  })
}

turnover <- function() {
  ini({
    log_cl <- log(0.1); log_v <- log(10); log_ka <- log(1)
    log_base <- log(100); log_kout <- log(0.05); log_ic50 <- log(1)
    eta_cl ~ 0.1; eta_v ~ 0.1; eta_ka ~ 0.1; eta_base ~ 0.1; eta_kout ~ 0.1; eta_ic50 ~ 0.1
    sigma_add_cp <- 0.7; sigma_prop_cp <- 0.2; sigma_add_pca <- 7
  })
  model({
    cl <- exp(log_cl + eta_cl)
    v <- exp(log_v + eta_v)
    ka <- exp(log_ka + eta_ka)
    base <- exp(log_base + eta_base)
    kout <- exp(log_kout + eta_kout)
    ic50 <- exp(log_ic50 + eta_ic50)
    cp <- central / v
    d/dt(depot) <- -ka * depot
    d/dt(central) <- ka * depot - cl * cp
    d/dt(response) <- kout * (base * ic50 / (ic50 + cp) - response)
    response(0) <- base
    pca <- response
    cp ~ add(sigma_add_cp) + prop(sigma_prop_cp)
    pca ~ add(sigma_add_pca)
  })
}

arguments <- commandArgs(trailingOnly = TRUE)
records <- read.csv(arguments[2], na.strings = ".")
seconds <- system.time(invisible(capture.output(fit <- nlmixr2(get(arguments[1]), records, "saem"))))
print(signif(exp(fit$theta[startsWith(names(fit$theta), "log_")]), 3))
cat(sum(seconds[c("user.self", "sys.self", "user.child", "sys.child")]), "\n")
