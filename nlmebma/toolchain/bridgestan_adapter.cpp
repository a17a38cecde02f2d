// The C functions that the bridgestan Python package loads, over any compiled Stan program.
// Those that nlmebma has no use for only report so. There is no model logic here.

#include <stan/io/json/json_data.hpp>
#include <stan/math/rev/core.hpp>
#include <stan/model/model_base.hpp>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

// Defined by the compiled program.
stan::model::model_base& new_model(stan::io::var_context& data, unsigned seed, std::ostream* prints);

#if defined(__TBB_detail__config_H) && defined(__linux__)  // oneTBB, not the older TBB that CmdStan bundles
// Without threads Stan needs only these from oneTBB, whose shared library may require a newer C++
// runtime than the one that Python has already loaded.
namespace tbb::detail::r1 {
void observe(d1::task_scheduler_observer&, bool) {}
void* allocate_memory(std::size_t size) { return ::operator new(size); }
void deallocate_memory(void* memory) { ::operator delete(memory); }
void throw_exception(d0::exception_id) { throw std::bad_alloc(); }
}  // namespace tbb::detail::r1
#endif

namespace {

struct Model {
  std::unique_ptr<stan::model::model_base> stan;
  std::string text;  // the last string handed to Python, which copies it and never frees it
  int sizes[2][2];   // by (transformed parameters, generated quantities)
};

// The program has one autodiff tape. ONE_AT_A_TIME says that even plain evaluation uses it.
std::mutex tape;

std::unique_lock<std::mutex> lock_tape_if(bool needed) {
  return needed ? std::unique_lock(tape) : std::unique_lock<std::mutex>();
}

template <typename Action>
int attempt(char** error, Action action) {
  try {
    action();
    return 0;
  } catch (const std::exception& failure) {
    if (error) *error = strdup(failure.what());
  } catch (...) {
    if (error) *error = strdup("unknown C++ exception");
  }
  return -1;
}

int unsupported(char** error) {
  return attempt(error, [] { throw std::logic_error("not provided by nlmebma's adapter"); });
}

int count(const stan::model::model_base& stan, bool transformed, bool generated) {
  std::vector<std::vector<size_t>> shapes;
  stan.get_dims(shapes, transformed, generated);
  size_t total = 0;
  for (const auto& shape : shapes) {
    size_t size = 1;
    for (size_t extent : shape) size *= extent;
    total += size;
  }
  return total;
}

const char* join(Model* model, const std::vector<std::string>& names) {
  model->text.clear();
  for (const auto& name : names) model->text += (model->text.empty() ? "" : ",") + name;
  return model->text.c_str();
}

Eigen::Map<const Eigen::VectorXd> point(const Model* model, const double* values) {
  return {values, static_cast<Eigen::Index>(model->stan->num_params_r())};
}

// With plain doubles Stan's propto variants drop whole terms, so they too go through autodiff.
void differentiate(const Model* model, bool propto, bool jacobian, const double* in, double* value,
                   double* gradient) {
  const auto lock = lock_tape_if(true);
  stan::math::nested_rev_autodiff nested;
  Eigen::Matrix<stan::math::var, -1, 1> x = point(model, in);
  const auto& stan = *model->stan;
  stan::math::var density =
      propto ? (jacobian ? stan.log_prob_propto_jacobian(x, nullptr) : stan.log_prob_propto(x, nullptr))
             : (jacobian ? stan.log_prob_jacobian(x, nullptr) : stan.log_prob(x, nullptr));
  *value = density.val();
  if (!gradient) return;
  density.grad();
  for (Eigen::Index i = 0; i < x.size(); ++i) gradient[i] = x[i].adj();
}

}  // namespace

extern "C" {

EXPORT int bs_major_version = BS_MAJOR;
EXPORT int bs_minor_version = BS_MINOR;
EXPORT int bs_patch_version = BS_PATCH;

EXPORT Model* bs_model_construct(const char* json, unsigned seed, char** error) {
  auto model = std::make_unique<Model>();
  const int status = attempt(error, [&] {
    const auto lock = lock_tape_if(ONE_AT_A_TIME);
    std::istringstream text(json && *json ? json : "{}");
    stan::json::json_data data(text);
    model->stan.reset(&new_model(data, seed, nullptr));
    for (int transformed : {0, 1})
      for (int generated : {0, 1})
        model->sizes[transformed][generated] = count(*model->stan, transformed, generated);
  });
  return status ? nullptr : model.release();
}

EXPORT void bs_model_destruct(Model* model) { delete model; }
EXPORT void bs_free_error_msg(char* message) { std::free(message); }
EXPORT int bs_set_print_callback(void*, char**) { return 0; }

EXPORT stan::rng_t* bs_rng_construct(unsigned seed, char**) {
  return new stan::rng_t(stan::services::util::create_rng(seed, 0));
}
EXPORT void bs_rng_destruct(stan::rng_t* rng) { delete rng; }

EXPORT const char* bs_name(Model* model) { return join(model, {model->stan->model_name()}); }
EXPORT const char* bs_model_info(Model* model) { return join(model, model->stan->model_compile_info()); }

EXPORT int bs_param_unc_num(const Model* model) { return model->stan->num_params_r(); }
EXPORT int bs_param_num(const Model* model, bool transformed, bool generated) {
  return model->sizes[transformed][generated];
}

EXPORT const char* bs_param_names(Model* model, bool transformed, bool generated) {
  std::vector<std::string> names;
  model->stan->constrained_param_names(names, transformed, generated);
  return join(model, names);
}

EXPORT const char* bs_param_unc_names(Model* model) {
  std::vector<std::string> names;
  model->stan->unconstrained_param_names(names, false, false);
  return join(model, names);
}

EXPORT int bs_param_constrain(const Model* model, bool transformed, bool generated, const double* in,
                              double* out, stan::rng_t* rng, char** error) {
  return attempt(error, [&] {
    const auto lock = lock_tape_if(ONE_AT_A_TIME);
    // Kept between calls, so that a loop over large vectors does not map fresh memory each time.
    thread_local Eigen::VectorXd unconstrained, constrained;
    thread_local stan::rng_t unused(0);
    unconstrained = point(model, in);
    model->stan->write_array(rng ? *rng : unused, unconstrained, constrained, transformed, generated);
    std::copy_n(constrained.data(), constrained.size(), out);
  });
}

EXPORT int bs_log_density(const Model* model, bool propto, bool jacobian, const double* in, double* value,
                          char** error) {
  return attempt(error, [&] {
    if (propto) return differentiate(model, propto, jacobian, in, value, nullptr);
    const auto lock = lock_tape_if(ONE_AT_A_TIME);
    Eigen::VectorXd x = point(model, in);
    *value = jacobian ? model->stan->log_prob_jacobian(x, nullptr) : model->stan->log_prob(x, nullptr);
  });
}

EXPORT int bs_log_density_gradient(const Model* model, bool propto, bool jacobian, const double* in,
                                   double* value, double* gradient, char** error) {
  return attempt(error, [&] { differentiate(model, propto, jacobian, in, value, gradient); });
}

EXPORT int bs_param_unconstrain(void*, void*, void*, char** error) { return unsupported(error); }
EXPORT int bs_param_unconstrain_json(void*, void*, void*, char** error) { return unsupported(error); }
EXPORT int bs_param_initialize(void*, void*, void*, double, int, bool, void*, char** error) {
  return unsupported(error);
}
EXPORT int bs_log_density_hessian(void*, bool, bool, void*, void*, void*, void*, char** error) {
  return unsupported(error);
}
EXPORT int bs_log_density_hessian_vector_product(void*, bool, bool, void*, void*, void*, void*,
                                                 char** error) {
  return unsupported(error);
}

}  // extern "C"
