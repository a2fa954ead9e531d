// The mask explorer: the rank test of nntheory.subset.certify, in the browser.
(() => {
  "use strict";

  // ---- Linear algebra modulo a prime. A matrix is an array of rows of BigInt. ----

  const PRIME = 2n ** 61n - 1n;
  const range = (length) => Array.from({ length }, (_, index) => index);
  const matrix = (rows, columns, entry) =>
    range(rows).map((i) => range(columns).map((j) => entry(i, j)));
  const identity = (size) => matrix(size, size, (i, j) => BigInt(i === j));
  const plus = (a, b) => a.map((row, i) => row.map((x, j) => (x + b[i][j]) % PRIME));
  const times = (a, b) =>
    matrix(a.length, b[0].length, (i, j) =>
      a[i].reduce((sum, x, k) => (sum + x * b[k][j]) % PRIME, 0n));

  const random = (rows, columns) =>
    range(rows).map(() =>
      Array.from(crypto.getRandomValues(new BigUint64Array(columns)), (x) => (x >> 3n) % PRIME));

  // Reduce the vectors in turn against those before. Each carries a record of the combination
  // that it has become, so one that vanishes names the vectors that it depends on.
  function span(vectors) {
    const basis = [];
    const dependent = new Set();
    const reduce = (vector) =>
      basis.reduce((v, { pivot, row }) => {
        if (v[pivot] === 0n) return v;
        const factor = PRIME - v[pivot];
        return v.map((x, k) => (x * row[pivot] + factor * row[k]) % PRIME);
      }, vector);
    vectors.forEach((vector, index) => {
      const row = reduce([...vector, ...vectors.map((_, k) => BigInt(k === index))]);
      const pivot = row.findIndex((x) => x !== 0n);
      if (pivot < vector.length) basis.push({ pivot, row });
      else row.slice(vector.length).forEach((x, k) => x !== 0n && dependent.add(k));
    });
    const adds = (vector) => reduce(vector).some((x) => x !== 0n);
    return { rank: basis.length, dependent, adds };
  }

  // ---- Networks. A change dM of a matrix moves the output by the sum of left·dM·right. ----

  function layerTerms({ n, b, d, m }) {
    const [W, D, X] = [random(n, b), random(d, n), random(b, m)];
    return { W: [[D, X]], D: [[identity(d), times(W, X)]] };
  }

  function recurrentTerms({ n, b, d, T, m }) {
    const [W, B] = [random(n, n), random(n, b)];
    const inputs = range(T).map(() => random(b, m));
    const readouts = [random(d, n)];
    const states = inputs.map((X) => times(B, X));
    for (let t = 0; t < T; t++) readouts.push(times(readouts[t], W));
    for (let t = T - 2; t >= 0; t--) states[t] = plus(states[t], times(W, states[t + 1]));
    return {
      W: states.map((state, t) => [readouts[t], state]),
      B: inputs.map((X, t) => [readouts[t + 1], X]),
      D: [[identity(d), times(W, states[0])]],
    };
  }

  // For each weight of one matrix, in row-major order, the direction in which it moves the output.
  function directions(terms) {
    const [left, right] = terms[0];
    const outputs = matrix(left.length, right[0].length, (a, s) => [a, s]).flat();
    return matrix(left[0].length, right.length, (i, j) =>
      outputs.map(([a, s]) => terms.reduce((sum, [L, R]) => (sum + L[a][i] * R[j][s]) % PRIME, 0n)),
    ).flat();
  }

  const recurrentTask = (label, learned, shape, learn) => ({
    label, learned, shape, sizes: "nbdTm", terms: recurrentTerms,
    python: ({ n, b, d, T, m }) => `LinearRNN(${n}, ${b}, ${d}, ${T}, ${m}, "${learn}")`,
  });
  const TASKS = {
    estimator: {
      label: "Linear estimator", learned: "W", shape: "db", sizes: "bdm",
      terms: ({ b, d, m }) => ({ W: [[identity(d), random(b, m)]] }),
      python: ({ b, d, m }) => `LinearEstimator(${b}, ${d}, ${m})`,
    },
    layer: {
      label: "Hidden layer", learned: "W", shape: "nb", sizes: "nbdm", terms: layerTerms,
      python: ({ n, b, d, m }) => `FeedForward([${b}, ${n}, ${d}], ${m}, 0)`,
    },
    encoder: recurrentTask("RNN encoder B", "B", "nb", "encoder"),
    recurrent: recurrentTask("RNN recurrent W", "W", "nn", "recurrent"),
    decoder: recurrentTask("RNN decoder D", "D", "dn", "decoder"),
  };

  function prepare(name, sizes) {
    const terms = TASKS[name].terms(sizes);
    // The teachers' rank is that of dm random mixtures of all the weights' directions.
    const all = Object.values(terms).flatMap(directions);
    const needed = span(times(random(sizes.d * sizes.m, all.length), all)).rank;
    return { directions: directions(terms[TASKS[name].learned]), needed };
  }

  function judge(name, { b, d, T, m }, { directions, needed }, mask) {
    const cells = mask.flatMap((row, i) => row.map((free, j) => ({ i, j, free })));
    const where = (test) => range(cells.length).filter((k) => cells[k].free && test(cells[k]));
    const spanOf = (chosen) => span(chosen.map((k) => directions[k]));
    const free = where(() => true);
    const { rank, dependent, adds } = spanOf(free);
    const result = (verdict, reason) => ({
      rank, needed, verdict, reason,
      clashing: new Set(rank < needed ? [...dependent].map((k) => free[k]) : []),
      helpful: new Set(range(cells.length).filter((k) => rank < needed && adds(directions[k]))),
    });
    if (rank < needed) {
      if (span(directions).rank < needed) {
        return result("zero", "No mask can match: even the whole matrix is short of rank.");
      }
      return result("zero", dependent.size
        ? "The weights marked × have dependent effects on the output."
        : "There are too few free weights.");
    }
    // In W² two weights multiply only if one feeds the unit that the other reads.
    const chained = () => mask.some((row, i) => row.includes(true) && mask.some((other) => other[i]));
    if (name !== "recurrent" || T === 1 || (T === 2 && !chained())) {
      return result("one", "The rank is full, and the weights enter linearly.");
    }
    // Theorem 3.5's construction is nonsingular exactly when its lines alone have full rank.
    const lines = [
      ["rows", ({ i }) => mask[i].filter(Boolean).length >= T * b],
      ["columns", ({ j }) => mask.filter((row) => row[j]).length >= T * d],
    ].find(([, isFull]) => spanOf(where(isFull)).rank === d * Math.min(m, T * b));
    return lines
      ? result("one", `The rank is full, and the construction by ${lines[0]} gives a match.`)
      : result("positive", "The rank is full, but the equations may have no real solution.");
  }

  // ---- The page. ----

  const SIZES = { n: "Hidden units n", b: "Inputs b", d: "Outputs d", T: "Steps T", m: "Samples m" };
  const LARGEST = 8;
  // A title, the task, (n, b, d, T, m) and the mask.
  const PRESETS = [
    ["Theorem 4.1: the cross", "layer", [3, 3, 2, 1, 2], "011/100/100"],
    ["Two rows that match", "layer", [3, 3, 2, 1, 2], "110/011/000"],
    ["No cross, and no match", "layer", [5, 5, 3, 1, 3], "11000/11000/00110/00110/00001"],
    ["Theorem 3.2: the cross", "encoder", [6, 6, 3, 2, 3],
      "011111/100000/100000/100000/100000/000000"],
    ["Theorem 3.4 has no converse", "recurrent", [4, 2, 2, 2, 4], "1111/1100/1000/1000"],
    ["Theorem 3.5: rows that fail", "recurrent", [4, 2, 4, 2, 3], "1111/1111/1111/0000"],
    ["Theorem 3.5: rows that match", "recurrent", [4, 2, 2, 2, 4], "1111/1111/0000/0000"],
    ["Sometimes a match", "recurrent", [2, 1, 1, 2, 2], "10/01"],
  ];
  const VERDICTS = { zero: "never matches", positive: "can match", one: "always matches" };
  const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

  function element(tag, properties, ...children) {
    const node = Object.assign(document.createElement(tag), properties);
    node.append(...children);
    return node;
  }

  function menu(name, title, options, onchange) {
    const entries = options.map(([value, text]) => new Option(text, value));
    // With autocomplete, Back would refill the menu and leave the mask as it was.
    const select = element("select", { name, onchange, autocomplete: "off" }, ...entries);
    return { select, label: element("label", {}, element("span", {}, title), select) };
  }

  function explore(root) {
    let mask, point, buttons;
    const titles = PRESETS.map(([title], index) => [index, title]);
    const preset = menu("preset", "Example", [["", "Your own"], ...titles], load);
    const tasks = Object.entries(TASKS).map(([name, { label }]) => [name, label]);
    const task = menu("task", "Matrix to learn", tasks, () => edit(reshape));
    const numbers = range(LARGEST).map((k) => [k + 1, k + 1]);
    const sizeMenus = Object.entries(SIZES).map(([name, title]) =>
      menu(name, title, numbers, () => edit(reshape)));
    const sizes = () =>
      Object.fromEntries(sizeMenus.map(({ select }) => [select.name, Number(select.value)]));
    const grid = element("div", { className: "mask-grid", onkeydown: move });
    grid.setAttribute("role", "group");
    grid.setAttribute("aria-label", "The mask. Arrow keys move; space frees or freezes a weight.");
    const status = element("div", { className: "mask-status" });
    status.setAttribute("role", "status");
    const code = element("code", {});
    const clear = () => edit(() => mask.forEach((row) => row.fill(false)));

    const maskText = () => mask.map((row) => row.map(Number).join("")).join("/");
    const remember = () => address.write({ task: task.select.value, ...sizes(), mask: maskText() });

    function edit(change) {
      change();
      show();
      remember();
    }

    function load() {
      if (preset.select.value !== "") edit(() => set(...PRESETS[preset.select.value].slice(1)));
    }

    // What the address lacks, or has wrong, is taken from the first example.
    function restore(asked) {
      const [, name, values, text] = PRESETS[0];
      const size = (key, k) => numbers.find(([n]) => `${n}` === asked.get(key))?.[0] ?? values[k];
      const known = Object.hasOwn(TASKS, asked.get("task"));
      set(known ? asked.get("task") : name, Object.keys(SIZES).map(size), asked.get("mask") ?? text);
      show();
    }

    function set(name, values, text) {
      task.select.value = name;
      sizeMenus.forEach(({ select }, k) => { select.value = values[k]; });
      mask = text.split("/").map((row) => [...row].map((digit) => digit === "1"));
      reshape();
    }

    function reshape() {
      const { shape, sizes: used } = TASKS[task.select.value];
      const [rows, columns] = [...shape].map((name) => sizes()[name]);
      sizeMenus.forEach(({ select, label }) => { label.hidden = !used.includes(select.name); });
      mask = matrix(rows, columns, (i, j) => mask[i]?.[j] ?? false);
      point = prepare(task.select.value, sizes());
      buttons = matrix(rows, columns, (i, j) => element("button", {
        type: "button",
        tabIndex: i + j === 0 ? 0 : -1,
        onclick: () => edit(() => { mask[i][j] = !mask[i][j]; }),
        onfocus: () => buttons.forEach((other, k) => {
          other.tabIndex = k === i * columns + j ? 0 : -1;
        }),
      })).flat();
      grid.style.setProperty("--columns", columns);
      grid.replaceChildren(...buttons);
    }

    function move(event) {
      if (!(event.key in ARROWS)) return;
      // The theme would otherwise take the left and right arrows to turn the page.
      event.preventDefault();
      event.stopPropagation();
      const [columns, at] = [mask[0].length, buttons.indexOf(event.target)];
      const [down, right] = ARROWS[event.key];
      const [i, j] = [Math.floor(at / columns) + down, (at % columns) + right];
      if (mask[i]?.[j] !== undefined) buttons[i * columns + j].focus();
    }

    function show() {
      const result = judge(task.select.value, sizes(), point, mask);
      const [flat, columns] = [mask.flat(), mask[0].length];
      buttons.forEach((button, k) => {
        const [mark, note] = result.clashing.has(k) ? ["×", ", dependent"]
          : result.helpful.has(k) ? ["+", ", would raise the rank"] : ["", ""];
        button.textContent = mark;
        button.setAttribute("aria-pressed", flat[k]);
        const place = `Row ${Math.floor(k / columns)}, column ${k % columns}`;
        button.setAttribute("aria-label", place + note);
      });
      status.dataset.verdict = result.verdict;
      status.replaceChildren(
        element("strong", {}, `This mask ${VERDICTS[result.verdict]}.`),
        element("p", {}, `Match probability: ${result.verdict}. `,
          `Rank ${result.rank} of ${result.needed}. Free weights: ${flat.filter(Boolean).length}.`),
        element("p", {}, result.reason),
      );
      code.textContent =
        `subset.certify(subset.${TASKS[task.select.value].python(sizes())}, "${maskText()}")`;
      const state = `${[task.select.value, Object.values(sizes()), maskText()]}`;
      const example = PRESETS.findIndex(([, ...rest]) => `${rest}` === state);
      preset.select.value = example < 0 ? "" : example;
    }

    root.replaceChildren(
      element("div", { className: "mask-controls" }, preset.label, task.label),
      element("div", { className: "mask-controls" }, ...sizeMenus.map(({ label }) => label)),
      element("div", { className: "mask-board" }, grid, status),
      element("div", { className: "mask-controls" },
        element("button", { type: "button", onclick: clear }, "Freeze all"), code),
    );
    address.follow(restore);
  }

  const start = () => document.querySelectorAll(".mask-explorer").forEach(explore);
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", start);
  else start();
})();
