"""Tiny classifiers made from configs, live and from their folders."""

import numpy as np
import pandas as pd
import pytest
from helpers import pgdl as command
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

import pgdl
from pgdl.data.arrays import rows_of
from pgdl.data.reading import Reading, read
from pgdl_measures import NotApplicable, Probe
from pgdl_measures.registry import MEASURES

torch = pytest.importorskip("torch", reason="needs PyTorch: pip install '.[torch]'")
hf = pytest.importorskip("transformers", reason="needs transformers")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FIVE = ["mixup", "challenger", "dbi", "margin", "mixup_margin"]
RNG = np.random.default_rng(0)
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefghijklmno"]
TEXTS = [" ".join(RNG.choice(WORDS[5:], RNG.integers(2, 9))) for _ in range(40)]
SMALL = {
    "hidden_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "initializer_range": 1.0,
}
NAMES = {"id2label": {0: "yes", 1: "no"}}
TEXT = {**SMALL, **NAMES, "vocab_size": 20, "pad_token_id": 0, "intermediate_size": 8}
READERS = {
    "distilbert": lambda: hf.DistilBertForSequenceClassification(
        hf.DistilBertConfig(**TEXT, hidden_dim=8)
    ),
    "roberta": lambda: hf.RobertaForSequenceClassification(hf.RobertaConfig(**TEXT)),
    "gpt2": lambda: hf.GPT2ForSequenceClassification(hf.GPT2Config(**TEXT)),
}
VIEWERS = {
    "resnet": lambda: hf.ResNetForImageClassification(
        hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], **NAMES)
    ),
    "vit": lambda: hf.ViTForImageClassification(
        hf.ViTConfig(**SMALL, **NAMES, intermediate_size=8, image_size=16, patch_size=8)
    ),
}


@pytest.fixture(scope="module")
def tokenizer():
    return hf.DistilBertTokenizer(vocab={word: n for n, word in enumerate(WORDS)})


def labelled(build, inputs):
    """A model that splits these inputs in two, and its own labels for them."""
    for seed in range(20):
        torch.manual_seed(seed)
        model = build().eval()
        with torch.no_grad():
            logits = model(**inputs).logits
            if (bias := getattr(list(model.modules())[-1], "bias", None)) is not None and len(
                bias
            ) == 2:
                bias -= logits.mean(0)
            y = model(**inputs).logits.argmax(1)
        if 0.2 < y.float().mean() < 0.8:
            return model, y
    raise AssertionError("no seed splits the inputs")


def assert_a_value_or_a_reason(model, data):
    row = pgdl.evaluate(model, data, list(MEASURES)).iloc[0]
    assert row.train_accuracy == 1
    assert np.isfinite(row[FIVE].to_numpy(float)).all()
    for name in row.index[row.isna()]:
        assert f"{name} does not apply" in row.note


@pytest.mark.parametrize("kind", READERS)
def test_a_text_model_is_run_from_its_word_vectors_with_the_mask(tokenizer, kind):
    inputs = tokenizer(TEXTS, padding=True, return_tensors="pt")
    model, y = labelled(READERS[kind], inputs)
    assert_a_value_or_a_reason(model, (inputs, y))

    # By hand: half of each text's vectors, attending wherever either does.
    probe = Probe(model, read((inputs, y), Reading()).flow)
    x = probe.as_seen(np.stack([inputs.input_ids, inputs.attention_mask, 0 * inputs.input_ids], -1))
    with torch.no_grad():
        np.testing.assert_allclose(probe.logits(x), model(**inputs).logits, atol=1e-4)
        if kind == "distilbert":
            vectors = (
                model.get_input_embeddings()(inputs.input_ids) * inputs.attention_mask[..., None]
            )
            mask = inputs.attention_mask[:20] | inputs.attention_mask[20:]
            expected = model(inputs_embeds=(vectors[:20] + vectors[20:]) / 2, attention_mask=mask)
            np.testing.assert_allclose(
                probe.logits((x[:20] + x[20:]) / 2), expected.logits, atol=1e-4
            )


def test_every_form_of_texts_agrees(tokenizer, here):
    inputs = tokenizer(TEXTS, padding=True, return_tensors="pt")
    model, y = labelled(READERS["distilbert"], inputs)
    expected = pytest.approx(pgdl.evaluate(model, (inputs, y), FIVE).iloc[0].to_dict(), rel=1e-4)
    model.save_pretrained("model_a")
    with pytest.raises(pgdl.PgdlError, match="cannot read its tokenizer"):
        pgdl.evaluate("model_a", (TEXTS, y))
    tokenizer.save_pretrained("model_a")
    items = [{**tokenizer(text), "label": int(label)} for text, label in zip(TEXTS, y, strict=True)]
    longer = tokenizer(TEXTS, padding="max_length", max_length=30, return_tensors="pt")
    forms = [
        (TEXTS, y.tolist()),
        {**longer, "labels": y},
        (inputs.input_ids, y),
        items,
        torch.utils.data.DataLoader(
            items, 8, True, collate_fn=hf.DataCollatorWithPadding(tokenizer)
        ),
        torch.utils.data.TensorDataset(inputs.input_ids, inputs.attention_mask, y),
    ]
    for data in forms:
        assert pgdl.evaluate("model_a", data, FIVE).iloc[0].to_dict() == expected
    sheet = {"id": range(40), "review": TEXTS, "label": np.array(["Yes", "No"])[y]}
    pd.DataFrame(sheet).to_csv("train.csv", index=False)
    measures = [word for name in FIVE for word in ("--measure", name)]
    run = command(
        "rank", "model_a", "--data", "train.csv", "--label", "label", *measures, "--out", "r.csv"
    )
    assert run.code == 0, run.text
    assert pd.read_csv("r.csv", index_col="model").iloc[0].to_dict() == expected


@pytest.mark.parametrize("kind", VIEWERS)
def test_an_image_model_live_and_from_its_folder_with_its_own_processor(here, kind):
    images = RNG.integers(256, size=(30, 2, 2, 3), dtype=np.uint8).repeat(10, 1).repeat(10, 2)
    processor = hf.ViTImageProcessorPil(size={"height": 16, "width": 16})
    x = processor(list(map(Image.fromarray, images)), return_tensors="pt").pixel_values
    model, y = labelled(VIEWERS[kind], {"pixel_values": x})
    order = np.argsort(-y.numpy(), kind="stable")  # the folder "no" is read first
    data = {"pixel_values": x[order], "labels": y[order]}
    assert_a_value_or_a_reason(model, data)

    for each in (model, processor):
        each.save_pretrained("saved")
    for number, (image, label) in enumerate(zip(images, y, strict=True)):
        (folder := here / "images" / ("yes", "no")[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    found, expected = pgdl.evaluate("saved", "images", FIVE), pgdl.evaluate(model, data, FIVE)
    assert found.iloc[0].to_dict() == pytest.approx(expected.iloc[0].to_dict(), rel=1e-4)


def test_a_folder_with_no_classifier_is_refused(here):
    READERS["distilbert"]().distilbert.save_pretrained("bare")
    with pytest.raises(pgdl.PgdlError, match="it is a DistilBertModel"):
        pgdl.evaluate("bare", (TEXTS, [0, 1] * 20))


def test_pairs_of_texts_go_by_a_live_models_own_names_for_its_classes(tokenizer, here):
    pairs = list(zip(TEXTS, TEXTS[::-1], strict=True))
    inputs = tokenizer(pairs, padding=True, return_tensors="pt", return_token_type_ids=False)
    model, y = labelled(READERS["distilbert"], inputs)
    for each in (model, tokenizer):
        each.save_pretrained("base")
    live = type(model).from_pretrained("base", id2label={0: "spam", 1: "ham"})
    names = np.array(["Spam", "ham"])[y]
    pd.DataFrame(pairs, columns=["text", "text_pair"]).assign(y=names).to_csv("t.csv", index=False)
    expected = pgdl.evaluate(model, (inputs, y), "margin").iloc[0].to_dict()
    for data in ((pairs, names), "t.csv"):
        row = pgdl.evaluate(live, data, "margin", label="y").iloc[0]
        assert row.to_dict() == pytest.approx(expected, rel=1e-4)


def test_an_encoder_and_a_pipeline_take_the_same_texts(tokenizer, here):
    model, y = labelled(READERS["distilbert"], tokenizer(TEXTS, padding=True, return_tensors="pt"))
    texts = [f"{text} w{number}" for number, text in enumerate(TEXTS)]
    for each in (model, tokenizer):
        each.save_pretrained("tuned")

    def plain(texts):
        return model(**tokenizer(texts, padding=True, return_tensors="pt"))

    tfidf = make_pipeline(TfidfVectorizer(), RidgeClassifier(0.01)).fit(texts, y)
    table = pgdl.estimate({"tfidf": tfidf, "tuned": "tuned", "plain": plain}, (texts, y), cv=False)
    assert table.loc["tuned"].equals(table.loc["plain"].rename("tuned"))
    assert table.train_accuracy["tfidf"] == 1
    assert "too few to make synthetic" in table.note["tfidf"]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("family", ["GPT2", "Llama", "Qwen2"])
def test_a_decoder_may_pad_with_any_id_on_either_side(family, side):
    config = getattr(hf, f"{family}Config")(
        **{**TEXT, "pad_token_id": 19, "num_key_value_heads": 2}
    )
    mask = torch.arange(9) < torch.tensor(RNG.integers(2, 10, (40, 1)))
    mask = mask.flip(1) if side == "left" else mask
    ids = torch.where(mask, torch.tensor(RNG.integers(19, size=(40, 9))), 19)
    inputs = {"input_ids": ids, "attention_mask": mask.long()}
    model, y = labelled(lambda: getattr(hf, f"{family}ForSequenceClassification")(config), inputs)
    assert pgdl.evaluate(model, (inputs, y), "margin").train_accuracy.item() == 1
    if side == "right":  # where it takes its last token from the wrong place
        model.config.pad_token_id = 3
        with pytest.raises(pgdl.PgdlError, match="pad_token_id"):
            pgdl.evaluate(model, (inputs, y), "margin")


def test_an_adapters_folder_is_its_merged_model_and_needs_its_base(tokenizer, here):
    peft = pytest.importorskip("peft", reason="needs peft")
    for each in (READERS["distilbert"]().distilbert, tokenizer):
        each.save_pretrained("base")
    base = hf.AutoModelForSequenceClassification.from_pretrained("base", num_labels=3)
    options = {"target_modules": ["q_lin", "word_embeddings"], "init_lora_weights": False}
    model = peft.get_peft_model(base, peft.LoraConfig(task_type="SEQ_CLS", r=2, **options))
    model.save_pretrained("run")
    names = ["margin", "frobenius_over_margin", "dbi(layer='classifier')", "jacobian_norm"]
    models = {"run": "run", "merged": model.merge_and_unload()}
    table = pgdl.evaluate(models, (TEXTS, np.arange(40) % 3), names)[names]
    assert table.loc["run"].to_dict() == pytest.approx(table.loc["merged"].to_dict(), rel=1e-3)
    (here / "base").rename("moved")
    with pytest.raises(pgdl.PgdlError, match="adapter's base model 'base'"):
        pgdl.evaluate("run", (TEXTS, np.arange(40) % 3))


@pytest.mark.parametrize("place", [0, 5])
def test_a_pad_id_within_one_late_text_is_refused_only_where_the_model_looks_for_it(place):
    torch.manual_seed(0)
    model = hf.GPT2ForSequenceClassification(hf.GPT2Config(**{**TEXT, "pad_token_id": 19})).eval()
    ids = torch.randint(19, (100, 6))
    ids[90, place] = 19  # the model scores the last token that is not its pad
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    data = inputs, model(**inputs).logits.argmax(1)
    if place == 0:
        assert pgdl.evaluate(model, data, "margin").train_accuracy.item() == 1
    else:
        with pytest.raises(pgdl.PgdlError, match="a text holds the pad_token_id 19"):
            pgdl.evaluate(model, data, "margin")


def test_a_model_whose_outputs_move_with_the_kits_padding_is_refused(tokenizer, here):
    torch.manual_seed(0)
    config = hf.ConvBertConfig(**{**TEXT, "num_hidden_layers": 2}, embedding_size=8)
    models = {
        "moved": hf.ConvBertForSequenceClassification(config),
        "still": READERS["distilbert"](),
    }
    for name, model in models.items():
        model.save_pretrained(name)
        tokenizer.save_pretrained(name)
    notes = pgdl.evaluate(list(models), (TEXTS, [0, 1] * 20), "margin").note
    assert notes.str.contains("padding changes").to_dict() == {"moved": True, "still": False}


@pytest.mark.parametrize("how", ["eager", "grouped_mm", "batched_mm"])
def test_stacks_of_experts_are_named_and_leave_no_kernels(how):
    config = hf.MixtralConfig(
        **TEXT, num_key_value_heads=2, num_local_experts=3, experts_implementation=how
    )
    torch.manual_seed(0)
    model = hf.MixtralForSequenceClassification(config)
    ids = torch.randint(1, 20, (40, 6))
    data = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}, [0, 1] * 20
    with pytest.raises(NotApplicable, match=r"experts\.down_proj, .*experts\.gate_up_proj"):
        Probe(model, read(data, Reading()).flow).kernels()


@pytest.mark.parametrize(
    ("family", "options", "name"),
    [
        ("DebertaV2", {**TEXT, "relative_attention": True, "pos_att_type": ["c2p"]}, "rel_embed"),
        ("Funnel", {"block_sizes": [1], "d_model": 8, "n_head": 2, "d_head": 4}, "r_kernel"),
        ("Swinv2", {"image_size": 8, "embed_dim": 4, "depths": [1], "num_heads": [2]}, "bias_mlp"),
    ],
)
def test_a_kernel_that_is_applied_to_positions_is_named(family, options, name):
    kind = "Image" if family == "Swinv2" else "Sequence"
    model = getattr(hf, f"{family}For{kind}Classification")(
        getattr(hf, f"{family}Config")(**options)
    )
    ids = torch.randint(1, 20, (40, 6))
    x = {"input_ids": ids, "attention_mask": 1 + 0 * ids}
    data = read((torch.rand(40, 3, 8, 8) if kind == "Image" else x, [0, 1] * 20), Reading())
    examples = data.flow if kind == "Sequence" else rows_of(data.inputs, data.labels.codes)
    with pytest.raises(NotApplicable, match=name):
        Probe(model, examples).kernels()


def test_an_adapter_without_its_weights_is_not_looked_for_elsewhere(here):
    (here / "owner/run").mkdir(parents=True)
    (here / "owner/run/adapter_config.json").write_text("{}")
    with pytest.raises(pgdl.PgdlError, match=r"has no adapter_model\.safetensors"):
        pgdl.evaluate("owner/run", (TEXTS, [0, 1] * 20))
