"""What identifies a row or a person is neither drawn nor stored."""

import pickle

import numpy as np
import pytest

import flatrank as fr

pd = pytest.importorskip("pandas")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def stored_bytes(model, folder):
    model.save(folder / "model")
    return (folder / "model").read_bytes() + pickle.dumps(model)


def people(rng, n=250):
    return pd.DataFrame(
        {
            "mail": [f"user{k}@mail.test" for k in range(n)],
            "account": rng.integers(10**11, 10**12, n),
            "salary": rng.lognormal(10, 0.4, n).round(2),
            "tier": rng.choice(["gold", "iron", "tin"], n),
        }
    )


@pytest.mark.parametrize("repeats", [1, 8])
def test_nothing_that_belongs_to_one_person_is_drawn_or_stored(rng, repeats, tmp_path):
    persons = people(rng)
    table = pd.concat([persons] * repeats).assign(spent=rng.gamma(2, 9, 250 * repeats))
    with pytest.warns(UserWarning, match="'mail' looks like an identifier"):
        model = fr.fit(table, rng=0)
    draws, stored = model.sample_frame(2000, rng=1), stored_bytes(model, tmp_path)
    for name in ("mail", "account", "salary"):
        assert draws[name].isin(persons[name]).mean() < 0.01
    assert set(draws.tier) == {"gold", "iron", "tin"}
    assert b"mail.test" not in stored
    assert sum(value.tobytes() in stored for value in persons.account.to_numpy(float)) <= 2
    assert "identifier" in model.summary()


def test_a_named_identifier_may_be_a_number_and_gives_no_warning(rng, tmp_path, recwarn):
    persons = people(rng, 40)
    table = pd.concat([persons.drop(columns="mail")] * 20)
    model = fr.fit(table, identifiers=["account"], rng=0)
    draws, stored = model.sample_frame(500, rng=1), stored_bytes(model, tmp_path)
    assert not recwarn
    assert draws.account.is_unique
    assert not draws.account.isin(persons.account).any()
    assert draws.salary.isin(persons.salary).mean() < 0.01
    assert not any(value.tobytes() in stored for value in persons.account.to_numpy(float))


def test_a_categorical_dtype_keeps_the_labels(rng):
    table = people(rng, 150).astype({"mail": "category"})
    assert fr.fit(table, rng=0).sample_frame(100, rng=1).mail.isin(table.mail).all()


def test_a_level_of_x_that_was_seen_once_is_not_stored(rng, tmp_path):
    x = pd.DataFrame({"town": ["Ulm", "Graz"] * 100 + ["Lone Farm"]})
    model = fr.fit(rng.normal(size=201), x, rng=0)
    assert b"Lone Farm" not in stored_bytes(model, tmp_path)


def test_an_identifier_that_is_no_column_is_refused(rng):
    with pytest.raises(ValueError, match=r"identifiers names \['card'\]"):
        fr.fit(people(rng), identifiers=["card"])


def orders_of(customers, rows=400):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {
            "name": [f"Person {chr(65 + k % 26)}{k}" for k in range(customers)],
            "street": [f"{k + 7} Elm Row" for k in range(customers)],
            "email": [f"p{k}@mail.example" for k in range(customers)],
            "card": [f"4000 1234 5678 {k:04}" for k in range(customers)],
            "income": rng.lognormal(10, 0.5, customers).round(2),
        }
    )
    table = people.iloc[rng.integers(customers, size=rows)].reset_index(drop=True)
    return table.assign(channel=rng.choice(["web", "shop"], rows), paid=rng.gamma(3, 9, rows))


def assert_keeps_no_one(model, table, x=None):
    draws, stored = model.sample_frame(2000 if x is None else 5, x=x, rng=0), pickle.dumps(model)
    for name in {"name", "street", "email", "card"} & set(table):
        assert not any(text.encode() in stored for text in table[name].dropna().unique())
    if "income" in draws:
        assert draws["income"].isin(table["income"]).mean() < 0.02
    assert set(draws["channel"]) == {"web", "shop"}


@pytest.mark.filterwarnings("ignore:.*looks like an identifier")
@pytest.mark.parametrize("customers", [12, 40])
def test_a_few_customers_are_told_by_their_addresses_and_cards(customers):
    table = orders_of(customers)
    assert_keeps_no_one(fr.fit(table, rng=0, steps=0), table)


@pytest.mark.filterwarnings("ignore:.*looks like an identifier")
@pytest.mark.parametrize(("customers", "unnamed"), [(12, 0), (60, 1 / 3)])
def test_what_belongs_to_a_named_identifier_is_hidden_with_it(customers, unnamed):
    table = orders_of(customers).drop(columns=["email", "card"])
    table["name"] = table["name"].mask(np.random.default_rng(1).random(400) < unnamed)
    assert_keeps_no_one(fr.fit(table, identifiers=["name"], rng=0, steps=0), table)


@pytest.mark.filterwarnings("ignore:.*looks like an identifier")
def test_addresses_are_not_kept_with_x_either():
    table = orders_of(40)
    y, x = table[["email", "name", "channel"]], table[["paid"]]
    assert_keeps_no_one(fr.fit(y, x, rng=0, steps=0), y, x)
    model = pickle.loads(stored := pickle.dumps(fr.fit(table["income"], table[["email"]], rng=0)))
    assert b"@mail.example" not in stored
    assert np.corrcoef(model.mean(table[["email"]]), table["income"])[0, 1] > 0.95


GIVEN = ["Anna", "José", "Priya", "Wei", "Tobias", "Fatima", "Oluwaseun", "Chloé"]
FAMILY = ["Berg", "Okoro", "Tanaka", "Núñez", "Shah"]


@pytest.mark.parametrize(
    ("heading", "spelling"),
    [
        ("who", "{given} {family}".format),
        ("who", lambda given, family: f"{family}, {given}".upper()),
        ("who", lambda given, family: f"{given}.{family}".lower()),
        ("who", "{given}".format),
        ("who", "Dr {family}".format),
        ("who", lambda given, family: f"{given[0]}. {family}"),
        ("who", lambda given, family: f"{family} {given}".upper()),
        ("Cust Name", "{family}".format),
        ("CustomerID", lambda given, family: f"K-{given[::-1]}{family[::-1]}"),
    ],
)
def test_a_few_people_are_told_by_their_names_alone(rng, heading, spelling):
    names = np.unique(
        [spelling(given=given, family=family) for given in GIVEN for family in FAMILY]
    )
    owners = rng.integers(len(names), size=600)
    table = pd.DataFrame({heading: names[owners], "channel": rng.choice(["web", "shop"], 600)})
    table["income"] = rng.lognormal(10, 0.5, len(names)).round(2)[owners]
    with pytest.warns(UserWarning, match=f"'{heading}' looks like an identifier"):
        model = fr.fit(table, rng=0, steps=0)
    assert_keeps_no_one(model, table.rename(columns={heading: "name"}))


@pytest.mark.parametrize(
    "names",
    [
        ["Анна Петрова", "Сергей Иванов", "Смирнова Ольга", "Тимур Хасанов"],
        ["Γιώργος Παππάς", "Μαρία Νικολάου", "Ελένη Βλάχου", "Νικόλαος Δήμου"],
        ["أحمد حسن", "فاطمة الزهراء", "خالد يوسف", "ليلى منصور"],
        ["王小明", "李娜", "张伟", "欧阳修"],
        ["佐藤太郎", "鈴木 花子", "田中さくら", "一ノ瀬海"],
        ["김민준", "이서연", "박지훈", "남궁민"],
    ],
)
def test_names_in_other_scripts_are_not_drawn_either(rng, names):
    table = pd.DataFrame({"who": rng.choice(names, 400), "paid": rng.gamma(3, 9, 400)})
    with pytest.warns(UserWarning, match="'who' looks like an identifier"):
        model = fr.fit(table, rng=0, steps=0)
    assert not model.sample_frame(200, rng=0)["who"].isin(names).any()


@pytest.mark.parametrize(
    ("heading", "labels"),
    [
        ("name", ["Thai Chicken", "Four Cheese", "Napoli Special", "Margherita Classic"]),
        ("month", ["April", "May", "June", "August"]),
        ("flower", ["Rose", "Lily", "Daisy", "Violet", "Iris"]),
        ("city", ["Paris", "Sydney", "Austin", "Charlotte", "Florence"]),
        ("income", ["10000-12499", "12500-15000", "15001-20000"]),
        ("город", ["Москва", "Казань", "Владимир", "Самара", "Омск"]),
        ("城市", ["北京", "上海", "苏州", "郑州", "成都", "广州", "武汉"]),
        ("도시", ["서울", "부산", "인천", "전주", "대구"]),
        ("size", ["1920 x 1080", "2560 x 1440", "3840 x 2160"]),
        ("offer", ["2 @ 4.99", "3 @ 6.99", "4 @ 8.99"]),
        ("period", ["2019-2020 season", "2020-2021 season", "2021-2022 season"]),
        ("customer", ["new", "returning", "lapsed"]),
        ("customer_segment", [f"segment {k}" for k in range(20)]),
    ],
)
def test_labels_that_only_resemble_people_are_kept(rng, heading, labels):
    table = pd.DataFrame({heading: rng.choice(labels, 400), "paid": rng.gamma(3, 9, 400)})
    assert set(fr.fit(table, rng=0, steps=0).sample_frame(900, rng=0)[heading]) == set(labels)


@pytest.mark.parametrize("customers", [5, 20])
def test_numbered_customers_keep_their_cards_and_birthdays(rng, customers, tmp_path):
    persons = (
        people(rng, customers).drop(columns="mail").assign(customer_id=range(700, 700 + customers))
    )
    persons["born"] = pd.Timestamp("1950") + pd.to_timedelta(rng.integers(2e4, size=customers), "D")
    table = persons.iloc[rng.integers(customers, size=500)].assign(spent=rng.gamma(2, 9, 500))
    with pytest.warns(UserWarning, match="'customer_id' looks like an identifier"):
        model = fr.fit(table, rng=0)
    draws, stored = model.sample_frame(2000, rng=1), stored_bytes(model, tmp_path)
    for name in ("account", "salary", "born"):
        assert draws[name].isin(persons[name]).mean() < 0.02
    assert sum(value.tobytes() in stored for value in persons.account.to_numpy(float)) <= 2


@pytest.mark.parametrize(
    ("heading", "owners", "lowest", "spacing"),
    [
        ("konto", 300, 10**5, 2900),
        ("ref", 300, 1, 1),
        ("customer", 30, 1, 1),
        ("nummer", 40, 10**9, 10**8),
        ("Kundennummer", 40, 10**5, 20_000),
    ],
)
def test_a_key_of_whole_numbers_makes_groups(rng, recwarn, heading, owners, lowest, spacing):
    keys = lowest + spacing * np.arange(owners) + rng.integers(spacing, size=owners)
    salaries, rows = rng.lognormal(11, 0.4, owners).round(2), rng.integers(owners, size=3000)
    table = pd.DataFrame({heading: keys[rows], "salary": salaries[rows]})
    draws = fr.fit(table, rng=0, steps=0).sample_frame(1000, rng=1)
    assert any("looks like a key" in str(each.message) for each in recwarn) == (owners > 30)
    assert draws["salary"].isin(salaries).mean() < 0.02
    assert draws[heading].isin(keys).mean() < 0.02 or spacing == 1


def test_many_prices_in_cents_are_no_key(rng):
    cents = 100 * rng.choice(2000, 150, replace=False) + 99
    table = pd.DataFrame({"cents": rng.choice(cents, 3000), "age": rng.normal(40, 9, 3000)})
    assert fr.fit(table, rng=0, steps=0).sample_frame(500, rng=1)["cents"].isin(cents).all()


@pytest.mark.parametrize(
    ("heading", "spelling"),
    [("phone", int), ("credit_card", float), ("payee", "GB29NWBK6016{}".format)],
)
def test_a_few_peoples_phones_and_accounts_are_not_kept(rng, heading, spelling, tmp_path):
    numbers = rng.integers(2 * 10**9, 10**10, 8)
    table = pd.DataFrame({heading: map(spelling, numbers.repeat(40)), "paid": rng.gamma(3, 9, 320)})
    with pytest.warns(UserWarning, match=f"'{heading}' looks like an identifier"):
        model = fr.fit(table, rng=0, steps=0)
    assert not model.sample_frame(200, rng=0)[heading].isin(table[heading]).any()
    assert not holds_any(model, numbers, tmp_path)


@pytest.mark.filterwarnings("ignore:.*looks like an identifier")
@pytest.mark.parametrize(
    ("heading", "spelling", "owners"),
    [
        ("paid_with", "Visa 4000123400{}".format, 30),
        ("paid_with", "PayPal u{}@mail.example".format, 30),
        ("to", "Acme <u{}@mail.example>".format, 30),
        ("to", "call +44 7700 {}".format, 30),
        ("to", "bank: GB29NWBK60161331{}".format, 30),
        ("customer_ref", "C{}".format, 30),
        ("token", "t{}".format, 150),
    ],
)
def test_what_reaches_a_person_is_told_beside_other_words(rng, heading, spelling, owners, tmp_path):
    labels = list(map(spelling, rng.integers(10**5, 10**6, owners)))
    table = pd.DataFrame({heading: labels * 8, "paid": rng.gamma(3, 9, 8 * owners)})
    for model in fr.fit(table, steps=0, rng=0), fr.fit(table.paid, table[[heading]], rng=0):
        stored = stored_bytes(model, tmp_path)
        assert not any(label.encode() in stored for label in labels)


@pytest.mark.parametrize("heading", ["customer_ref", "loyalty_number", "Member Nr."])
def test_customers_numbers_in_a_row_are_told_by_their_heading(rng, heading):
    table = pd.DataFrame({heading: rng.integers(500, 540, 400), "paid": rng.gamma(3, 9, 400)})
    with pytest.warns(UserWarning, match="looks like an identifier"):
        model = fr.fit(table, rng=0, steps=0)
    assert not model.sample_frame(200, rng=0)[heading].isin(table[heading]).any()


def holds_any(model, numbers, folder):
    stored = stored_bytes(model, folder)
    return any(np.float64(v).tobytes() in stored or str(v).encode() in stored for v in numbers)


@pytest.mark.parametrize("heading", ["employee_id", "employee"])
@pytest.mark.parametrize("spelling", [int, "p{}@mail.example".format])
def test_an_identifier_in_x_makes_no_ones_value_a_point_mass(rng, heading, spelling, tmp_path):
    salaries, owners = rng.lognormal(11, 0.4, 80).round(2), np.arange(80).repeat(12)
    x = pd.DataFrame({heading: map(spelling, owners), "hours": rng.gamma(3, 9, 960)})
    model = fr.fit(salaries[owners], x, rng=0, steps=20)
    assert np.isin(model.sample(20, x, rng=0), salaries).mean() < 0.02
    assert not holds_any(model, salaries, tmp_path)


def test_card_numbers_in_x_are_levels_that_are_not_stored(rng, tmp_path):
    cards, effects = rng.integers(4 * 10**15, 5 * 10**15, 12), rng.normal(0, 3, 12)
    x = pd.DataFrame({"card_number": cards.repeat(50)})
    model = fr.fit(effects.repeat(50) + rng.normal(size=600), x, rng=0)
    assert not holds_any(model, cards, tmp_path)
    np.testing.assert_allclose(model.mean(x[::50]), effects, atol=0.6)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize(("heading", "spacing"), [("product_id", 1), ("ZIP Code", 611)])
def test_numbers_of_products_and_places_are_labels(rng, library, heading, spacing):
    codes, prices = 1 + spacing * np.arange(150), rng.integers(2, 400, 150) + 0.99
    rows, module = rng.integers(150, size=3000), pytest.importorskip(library)
    make = module.table if library == "pyarrow" else module.DataFrame
    table = make({heading: codes[rows], "price": prices[rows]})
    draws = pickle.loads(pickle.dumps(fr.fit(table, rng=0, steps=0))).sample_frame(900, rng=0)
    drawn = draws[heading].to_numpy()
    assert drawn.dtype == np.int64
    assert np.isin(drawn, codes).all()
    np.testing.assert_allclose(draws["price"].to_numpy(), prices[codes.searchsorted(drawn)])


@pytest.mark.filterwarnings("ignore:.*looks like an identifier")
def test_a_postcode_that_is_one_customers_is_no_label(rng):
    codes, owners = rng.choice(np.arange(10_000, 99_999), 60, replace=False), np.arange(600) % 60
    table = pd.DataFrame({"customer_id": owners, "zip": codes[owners]})
    assert fr.fit(table, rng=0, steps=0).sample_frame(900, rng=0)["zip"].isin(codes).mean() < 0.02
