import foldwise as fw


def test_permutation_test_matches_library(run):
    actual = run("permutation-test pets.csv --permutations 99 --json").json
    assert actual == fw.permutation_test("pets.csv", permutations=99, rng=0).to_dict()
    assert actual["p_value"] == 0.01
