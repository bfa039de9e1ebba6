# Optimal Brain Surgeon in RSNNS. Prints, for each seed: seconds, live weights, test accuracy.
suppressMessages(library(RSNNS))
files <- commandArgs(trailingOnly = TRUE)
train <- as.matrix(read.table(files[1]))
test <- as.matrix(read.table(files[2]))
last <- ncol(train)
for (seed in 1:20) {
  set.seed(seed)
  took <- system.time(net <- mlp(
    train[, -last], train[, last], size = 5, maxit = 200,
    learnFunc = "Rprop", learnFuncParams = c(0.1, 50, 4),
    pruneFunc = "OptimalBrainSurgeon",
    pruneFuncParams = list(
      max_pr_error_increase = 10, pr_accepted_error = 1, no_of_pr_retrain_cycles = 100,
      min_error_to_stop = 0.01, init_matrix_value = 1e-6, input_pruning = TRUE, hidden_pruning = TRUE
    )
  ))[["elapsed"]]
  # predict() misplaces the columns once inputs are pruned, so the outputs are computed from the weights.
  units <- extractNetInfo(net)$unitDefinitions
  links <- weightMatrix(net)
  inputs <- last - 1
  values <- cbind(test[, -last], matrix(0, nrow(test), nrow(units) - inputs))
  for (unit in (inputs + 1):nrow(units)) values[, unit] <- plogis(values %*% links[, unit] + units$unitBias[unit])
  right <- (values[, nrow(units)] > 0.5) == test[, last]
  weights <- sum(links != 0) + nrow(units) - inputs
  cat("result", took, weights, 100 * mean(right), "\n")
}
