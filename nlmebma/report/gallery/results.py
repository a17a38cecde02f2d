"""The report's plots of what was found, with their captions."""

from nlmebma.report.checked_study import CheckedStudy
from nlmebma.report.figures import (
    estimates,
    exposure,
    families,
    random_effects,
    weighing,
)
from nlmebma.report.gallery.pictures import Gallery
from nlmebma.report.wording import quoted

_MOST_WEIGHTS = 12


def draw_weights(study: CheckedStudy, gallery: Gallery) -> None:
    """The weights, and what they rest on."""
    ensemble = study.ensemble
    with gallery.attempt("optional_effects") as hang:
        hang(
            families.optional_effects(ensemble),
            "The leading family's optional effects. A multiplier is the parameter at the covariate's 95th "
            "percentile over that at its 5th, or at one level over that at the reference.",
        )
    if len(ensemble.candidates) == 1:
        return
    with gallery.attempt("weights") as hang:
        hang(weighing.weights(ensemble, most=_MOST_WEIGHTS), "The weight of each candidate, heaviest first.")
    with gallery.attempt("inclusion") as hang:
        hang(weighing.inclusion(ensemble), "The total weight of the candidates that have each feature.")
    with gallery.attempt("sensitivity") as hang:
        caption = f"The weight of {quoted(ensemble.best)} when one thing is changed, with no refit."
        hang(weighing.sensitivity(ensemble), caption)


def draw_covariate_effects(study: CheckedStudy, gallery: Gallery) -> None:
    """The forest plot on exposure."""
    with gallery.attempt("covariate_forest") as hang:
        if effects := study.covariate_effects:
            gallery.record("covariate_effects", effects.table)
            trough = "at the end" + ", or for a response its lowest value" * ("endpoint" in effects.table)
            hang(
                exposure.covariate_forest_chart(effects),
                "A typical subject's exposure with one covariate changed, to its 5th or 95th percentile or "
                "to another level, against the reference, who has the median or commonest value of each. All "
                f"take the doses of ID {effects.subject}; AUC and peak are from time {effects.window[0]:g} "
                f"to {effects.window[1]:g}, and the trough is {trough}. Intervals hold the uncertainty in "
                "the model and its parameters: a candidate without the effect puts its weight at 1.",
            )


def draw_estimates(study: CheckedStudy, gallery: Gallery) -> None:
    """Posteriors and random effects."""
    ensemble, best = study.ensemble, quoted(study.ensemble.best)
    with gallery.attempt("prior_posterior") as hang:
        hang(
            estimates.prior_posterior(ensemble),
            "Priors and posteriors in the leading candidates, on a log axis where the prior is lognormal. "
            "Where the two are alike, the data say little.",
        )
    if sampled := [name for name in ensemble.ranked if ensemble.fits[name].posterior.route == "nuts"]:
        with gallery.attempt("traces") as hang:
            hang(
                estimates.traces(ensemble, sampled[0]), f"The draws of {quoted(sampled[0])}, chain by chain."
            )
    if (unseen := study.external if study.validation else ensemble.train) is not None:
        with gallery.attempt("forest") as hang:
            hang(
                random_effects.forest(ensemble, unseen),
                f"Subjects' random effects in {best}, with 95% intervals.",
            )
    if ensemble.train is None:
        return
    with gallery.attempt("pairs") as hang:
        hang(
            random_effects.pairs(ensemble),
            f"Posterior mean random effects in {best}, pair by pair. A correlation that the candidate lacks "
            "is worth trying; high shrinkage can make or hide one.",
        )
    with gallery.attempt("covariates") as hang:
        hang(
            random_effects.covariates(ensemble, columns=study.covariates(ensemble.train)),
            f"Posterior mean random effects in {best} against covariates. A trend suggests a missing effect; "
            "high shrinkage can hide one.",
        )
