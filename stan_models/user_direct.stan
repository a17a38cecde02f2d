// A user's structure with no doses. Their file defines `predict`.
functions {
  #include functions/shared.stan
  #include user_structure.stan
  #include structures/direct.stan
}
#include blocks/shared.stan
