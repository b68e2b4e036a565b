// Drives a GTP engine with Sabaki's client library, and prints the results as JSON.
// Usage: node sabaki.js ENGINE [ARGUMENT]...
const { Controller, ControllerStateTracker } = require("@sabaki/gtp");

async function main() {
  const controller = new Controller(process.argv[2], process.argv.slice(3));
  const tracker = new ControllerStateTracker(controller);
  controller.start();
  const sendCommand = async (name, ...args) => {
    const { error, content } = await controller.sendCommand({ name, args });
    if (error) throw new Error(`${name}: ${content}`);
    return content;
  };

  const history = [
    { name: "set_free_handicap", args: ["C3", "G7"] },
    { name: "play", args: ["W", "G3"] },
    { name: "play", args: ["B", "C7"] },
    { name: "play", args: ["W", "E5"] },
  ];
  await tracker.sync({ boardsize: [9, 9], komi: 0.5, history });
  await tracker.sync({ history: history.slice(0, -1) });
  const syncedSgf = await sendCommand("printsgf");

  const analysis = [];
  await controller.sendCommand({ name: "kata-analyze", args: ["W", "10"] }, ({ line }) => {
    if (line.startsWith("info ") && analysis.push(line) === 3) sendCommand("name");
  });

  const moves = [];
  while (moves.length < 300 && moves.slice(-2).join() !== "pass,pass") {
    moves.push(await sendCommand("genmove", "WB"[moves.length % 2]));
  }
  const score = await sendCommand("final_score");
  const exited = new Promise(resolve => controller.process.once("exit", resolve));
  await controller.stop();
  console.log(JSON.stringify({ syncedSgf, analysis, moves, score, exitCode: await exited }));
}

main().catch(error => {
  console.error(error);
  process.exit(1);
});
