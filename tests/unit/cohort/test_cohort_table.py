import pytest

from scsweep.cohort.cohort_table import read_cohort
from scsweep.cohort.dataset import check_cohort
from scsweep.errors import UsageError

CLEAN = "id,path,modality,study,batch_key,min_features,tissue\none,rna/a.h5ad,rna,Kang 2018,,50,blood\ntwo,b.h5ad,atac,,donor,,\n"  # noqa: E501


def read(folder, text):
    (folder / "cohort.csv").write_bytes(text.encode())
    return read_cohort(folder / "cohort.csv")


def test_paths_are_relative_to_the_table_and_a_blank_key_means_none(tmp_path):
    one, two = read(tmp_path, CLEAN)
    assert (one.id, one.path, one.min_features, one.study) == ("one", tmp_path / "rna/a.h5ad", 50, "Kang 2018")
    assert one.model_extra == {"tissue": "blood"}
    assert (one.label_key, one.batch_key, two.batch_key, two.study) == (None, "", "donor", None)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "My cohort,,\n\n" + CLEAN.replace("\none", "\n,,,\none") + "\n\n",
        CLEAN.replace("id,path,modality,study,batch_key", '"ID","Path",MODALITY,Study,Batch Key'),
        CLEAN.replace(",rna,", ",scRNA-seq,").replace(",50,", ",5.00E+01,").replace("rna/a", "rna\\a"),
        CLEAN.replace(",,", ",NA,"),
        CLEAN.replace("Kang 2018", "Kang\u00a02018"),
    ],
)
def test_other_ways_of_saving_give_the_same_cohort(tmp_path, saved):
    assert read(tmp_path, saved) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,file\none,a.h5ad", "no 'path' column"),
        ("path\n", "no datasets"),
        ("path,modality\na.h5ad,protein", "line 2: modality = 'protein'"),
        ("path,study\na.h5ad,Kang, 2018", "line 2: 3 values under 2 columns"),
        ("path,min_feature\na.h5ad,5", "Did you mean 'min_features'"),
        ("path,study,Study\na.h5ad,x,y", "'study' appears twice"),
        ("id,path\none,", "line 2: 'path' is missing"),
    ],
)
def test_a_bad_table_names_the_cause(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, text)


def test_a_study_has_one_name_in_either_unicode_form(tmp_path):
    datasets = read(tmp_path, "path,study\na.h5ad,M\u00fcller\nb.h5ad,Mu\u0308ller")
    assert {dataset.study for dataset in datasets} == {"M\u00fcller"}


def test_two_datasets_with_one_name_are_refused(tmp_path, data):
    with pytest.raises(UsageError, match="2 datasets are named 'x'"):
        check_cohort(read(tmp_path, f"id,path\nx,{data}/a.h5ad\nx,{data}/b.h5ad"))
