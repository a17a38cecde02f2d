// A user's structure with doses. Their file defines `advance` and `observe`.
functions {
  #include functions/shared.stan
  #include user_structure.stan
  #include structures/amounts.stan
}
#include blocks/shared.stan
