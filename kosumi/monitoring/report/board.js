const [picker, board, slider, caption, back, forward] =
  ["game", "board", "move", "caption", "back", "forward"].map(id => document.getElementById(id));

function addShape(tag, attributes) {
  const element = document.createElementNS(board.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  board.append(element);
}

function drawBoard() {
  const { size, moves, boards } = games[picker.selectedIndex];
  const number = slider.valueAsNumber;
  const [last, vertex] = moves[number - 1] ?? [];
  board.replaceChildren();
  board.setAttribute("viewBox", `-0.7 -0.7 ${size + 0.4} ${size + 0.4}`);
  for (let line = 0; line < size; line++) {
    const d = `M0 ${line}H${size - 1}M${line} 0V${size - 1}`;
    addShape("path", { d, stroke: "#5b431a", "stroke-width": 0.03 });
  }
  [...boards[number]].forEach((stone, point) => {
    const centre = { cx: point % size, cy: Math.floor(point / size) };
    if (stone === "0") return;
    addShape("circle", { ...centre, class: "stone", r: 0.47, fill: stone === "1" ? "#111" : "#fff" });
    if (point === last) addShape("circle", { ...centre, r: 0.14, fill: "#d33" });
  });
  caption.value = number ? `${number}. ${number % 2 ? "Black" : "White"} ${vertex}` : "Start";
}

function stepMoves(moveCount) {
  slider.stepUp(moveCount);
  drawBoard();
}

picker.onchange = () => {
  slider.max = games[picker.selectedIndex].moves.length;
  slider.value = Math.floor(slider.max / 2);
  drawBoard();
};
slider.oninput = drawBoard;
back.onclick = () => stepMoves(-1);
forward.onclick = () => stepMoves(1);
picker.onchange();
