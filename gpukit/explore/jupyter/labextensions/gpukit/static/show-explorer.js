// Runs the explorer's notebook whenever it gets a kernel: on opening, a reload or a restart.
// Only `gpukit lab` loads this. It imports nothing, so it needs no build step.
(() => {
  const EXPLORER = "notebooks/explore.ipynb";

  function activate(app) {
    const watched = new WeakSet();
    const watch = () => {
      const panel = app.shell.currentWidget;
      if (panel?.context?.path === EXPLORER && panel.sessionContext && !watched.has(panel)) {
        watched.add(panel);
        runWithEachKernel(app, panel);
      }
    };
    app.restored.then(() => {
      app.shell.currentChanged.connect(watch);
      watch();
    });
  }

  async function runWithEachKernel(app, panel) {
    await Promise.all([panel.revealed, panel.sessionContext.ready]);
    let hasRun = false;
    const run = () => {
      const status = panel.sessionContext.session?.kernel?.status;
      if (status === "restarting" || status === "autorestarting") hasRun = false;
      if (status === "idle" && !hasRun && app.shell.currentWidget === panel) {
        hasRun = true;
        app.commands.execute("notebook:run-all-cells");
      }
    };
    panel.sessionContext.statusChanged.connect(run, panel);
    app.shell.currentChanged.connect(run, panel);
    run();
  }

  // What JupyterLab expects of a prebuilt extension: a container with one module, the plugin.
  const plugin = { id: "gpukit:show-explorer", autoStart: true, activate };
  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB.gpukit = { init() {}, get: async () => () => plugin };
})();
