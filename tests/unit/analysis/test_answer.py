from tests.made_up_runs import answered, ended, of_scores, ok, replicates


def one_dataset(values, errors=None, seeds=(0,), metric="label_score", **options):
    return [
        ok("x", method, seed, cells=replicates(value, (errors or {}).get(method, 0.01)), **{metric: value}, **options)
        for method, value in values.items()
        for seed in seeds
    ]


def test_it_names_the_leader_its_lead_and_those_that_cannot_be_told_from_it():
    found = answered(one_dataset({"pca": 0.5, "a": 0.71, "b": 0.7, "control": 0.01}, {"pca": 0.02, "b": 0.03}))
    assert (found["leader"], found["tied"]) == ("a", ["b"])
    assert found["text"].startswith("a leads with a score of 0.710 (0 is no biology), 0.010 ahead of b (95% interval -")
    assert "cannot be told from b, and is clearly better than pca." in found["text"]


def test_it_says_how_far_the_claim_reaches():
    values = {"pca": 0.5, "a": 0.7}
    assert "about these embeddings on this data alone" in answered(one_dataset(values))["text"]
    assert "about the methods, over their seeds" in answered(one_dataset(values, seeds=(0, 1, 2)))["text"]
    assert "on donors like these" in answered(one_dataset(values, donors=replicates(0.5, 0.1, groups=8)))["text"]
    across = answered(of_scores({"pca": [0.5, 0.6, 0.4], "a": [0.7, 0.81, 0.62]}))
    assert (across["tied"], across["holds_for"]) == ([], "similar datasets")
    assert "in 3 datasets from 3 studies" in across["text"]


def test_it_says_what_failed_and_what_was_left_out():
    results = of_scores({"pca": [0.5, 0.6, 0.1], "flaky": [0.7, 0.8, 0.1], "some": [0.9, 0.9, 0.1]})
    results[3] = ended("d0", "flaky", "failed")
    results[6] = ended("d0", "some", "failed", unmeasured=True)
    results[8] = ended("d2", "some", "pending")
    text = answered(results)["text"]
    assert "some ran on 1 of the datasets, and has the highest score there" in text
    assert "1 failed run(s) of flaky count as a score of 0" in text
    assert "1 run(s) of some could not be measured" in text
    assert "1 dataset(s) are left out" in text


def test_a_modality_has_one_answer_from_the_basis_with_most_studies():
    results = of_scores({"pca": [0.9, 0.8], "a": [0.5, 0.4]}, "free_score") + one_dataset({"pca": 0.5, "a": 0.7})
    found = answered(results)
    assert (found["leader"], found["basis"]) == ("pca", "held_out")
    assert "1 dataset(s) with labels are ranked apart, with a first" in found["text"]


def test_it_notes_a_batch_that_determines_the_label():
    notes = {"batch_determines_label": 0.98}
    results = one_dataset({"pca": 0.5}, notes=notes) + one_dataset({"a": 0.9}, notes=notes, used_batches=True)
    assert "the batch determines the label in x, so a in effect read the labels" in answered(results)["text"]


def test_a_leader_no_better_than_a_control_is_no_answer():
    assert answered(one_dataset({"pca": 0.03, "a": 0.02, "control": 0.025}))["text"].startswith("No method finds more")


def test_a_lead_that_seeing_the_held_out_features_could_give_is_not_clear():
    def tied(lead, **options):
        return answered(one_dataset({"pca": 0.8, "wide": 0.8 + lead}, metric="free_score"), **options)["tied"]

    assert tied(0.1) == tied(0.2, saw_held_out={"wide"}) == tied(0.1, saw_held_out={"pca"}) == []
    assert tied(0.1, saw_held_out={"wide"}) == ["pca"]
    text = answered(one_dataset({"pca": 0.8, "wide": 0.9}, metric="free_score"), saw_held_out={"wide"})["text"]
    assert "wide may have seen the held-out features, which can raise a score by about 0." in text


def test_nothing_to_rank():
    assert answered([ended("x", "pca", "pending")])["text"].startswith("Nothing can be ranked yet")
    assert answered([ended("x", "pca", "failed")])["leader"] is None
