# What each finding means. `python scripts/write_findings.py` makes findings.md from this and the code, which
# gives the levels. It gives the cure too, unless the fix depends on the host: then the entry needs a `cure`.

Failures:
  bad-input:
    meaning: Bad usage or a bad input file; nothing was changed
    cure: Correct what the message names
  failed:
    meaning: The work failed, as in a tuner or on a full disk
    cure: Remove the cause that the message names, and run again
  interrupted:
    meaning: Ctrl-C, or SIGTERM
    cure: Run again. Tuning keeps its finished cases

Cards:
  no-driver:
    meaning: The amdgpu driver is not loaded, or Windows has no AMD adapter
    cure: Install the driver, with the command that is shown for your system
  no-gpu:
    meaning: The driver offers no GPU for compute
    cure: Look for the cause in `sudo dmesg`. In a container, pass in `/dev/kfd` and `/dev/dri`
  device-not-passed: The driver lists a GPU, but its device is absent here, as in a container
  no-permission:
    meaning: This user may not open a device. Names its numeric group
    cure: Join that group and log in again; in a container, `--group-add`
  node-unreadable: One topology node cannot be read; the others still count
  wsl-no-gpu:
    meaning: Under WSL2, HIP lists no GPU
    cure: Install ROCm for WSL; before ROCm 7.13, also set `HSA_ENABLE_DXG_DETECTION=1`
  hip-order-unknown: On Windows, HIP could not be asked, so the cards' numbers are a guess
  arch-unknown: Neither the kernel nor the PCI id names the card's architecture
  gpu-hidden: A visibility variable hides cards from the engine
  gpu-not-found: The config names a card that HIP does not have
  gpu-not-used: '`--gpu` names a card that the config does not use. Its table is not `active`'
  gpu-all-off: The config's `gpu_roles` switches every card off
  card-refused: ROCm 7 refuses a card that is older than Vega. Some releases then fail for all cards; later ones number the rest without it
  integrated-skipped: An integrated GPU is left out
  override-active: '`HSA_OVERRIDE_GFX_VERSION` changes a card''s architecture'
  override-risky: It crosses generations, or covers unlike cards
  override-invalid:
    meaning: It is empty or malformed
    cure: Unset it
  cwsr-enabled: On gfx1103, a hipBLASLt table can reset the GPU while CWSR is on, so none is written or tuned

The engine:
  engine-nearby:
    meaning: No engine was named, but a Strata folder with a run config lies nearby
    cure: '`configure --write-env --engine DIR`'
  engine-elsewhere: The config's engine and its folder are not on this machine, so nothing is changed
  unreadable:
    meaning: Something that bears on a config could not be read, so its table and folders stay as they are
    cure: Repair it, or run as a user who can read it
  engine-unknown: The executable cannot be read, or is unlike any that we know, so the verdict is uncertain
  engine-not-built:
    meaning: The card is not among those that the engine was built for
    cure: Run Strata's setup again on this card, or get its package. Some RX 6000 cards need `HSA_OVERRIDE_GFX_VERSION=10.3.0`
  engine-lacks-hipblaslt: It was built before hipBLASLt was installed, and needs a rebuild
  engine-takes-no-table:
    meaning: It reads no tables for this card's library, as the stock gfx906 build reads none
    cure: Update Strata
  engine-other-shapes:
    meaning: It runs a model whose matrix shapes we do not know, so the verdict is uncertain
    cure: Tune its shapes with `tune-missing --from-log` or `--shapes`
  package-missing: The config's `component:` engine is not installed
  fp16-route-off:
    meaning: This engine reads prompts through rocBLAS's FP16 kernels only with `STRATA_HIP_PROMPT_F16=1`
    cure: Set `STRATA_HIP_PROMPT_F16=1`
  fp16-route-shared:
    meaning: One card needs that variable, but it would cost another its table, so we do not set it
    cure: Update Strata, or give each kind of card a config of its own
  table-bypassed:
    meaning: That variable is set, and takes a card off its hipBLASLt table
    cure: Remove the variable. If we set it, `configure --write-env`

Libraries:
  no-rocm:
    meaning: No ROCm was found
    cure: Install ROCm 7, with the command that is shown for your system
  rocm-too-old:
    meaning: The engine would load a ROCm before 7, a newer one would serve the card, and no log shows a start
    cure: Install ROCm 7, with the command that is shown for your system
  rocm-kept:
    meaning: Another ROCm would usually win, but a card is better off with the one that loads today
    cure: To move all the same, `configure --write-env --rocm-path DIR`
  distro-library-shadowed: Another ROCm wins over the distro's
  rocm-shadowed: The winner, and the other installs
  system-rocm-shadowed:
    meaning: The distro's ROCm should win, but a folder ahead of the system's holds another
    cure: Remove that folder from `lib_dirs` or the loader's path
  rocm-path-ignored: '`--rocm-path` cannot move a packaged engine'
  lib-dir-dead: An entry of `lib_dirs` does not exist
  library-order: Until `lib_dirs` is written, another copy of the library loads
  library-not-found: The executable needs a library that the loader will not find. No table is `active`
  rpath-wins: An RPATH beats `lib_dirs`
  soname-mismatch: The executable needs another major version than the winning ROCm has
  mixed-installs: Libraries would come from two installs
  system32-dll:
    meaning: The driver's DLL in System32 beats the engine's
    cure: Copy the engine's DLL beside its executable
  version-unknown:
    meaning: The library or its version was not found
    cure: Install ROCm, or give `--hipblaslt-version` or `--rocblas-version`
  library-not-asked: The library could not be loaded, so its header or manifest counts
  header-disagrees:
    meaning: The header is not the library's; the library counts
    cure: Install the library's matching development package
  no-kernels:
    meaning: 'The library has no kernels for the card: its build, its folder, its wheels or `*_TENSILE_LIBPATH` lacks them'
    cure: Reinstall the library, install its kernels for this card, or remove the variable
  kernels-not-found:
    meaning: The library loads, but no kernel folder lies beside it, so the verdict is uncertain
    cure: If long prompts fail, reinstall the library

Tables:
  table-missing:
    meaning: No table fits
    cure: '`tune-missing --write-env`'
  table-near-miss:
    meaning: A table nearly fits, and why it does not
    cure: 'Depends on the cause: `configure --write-env`, `tables add FILE`, or none'
  table-refused:
    meaning: The engine would refuse a table. Names the line and the cause
    cure: '`tables add FILE` mends a BOM or inline comments; else correct that line'
  table-misfit:
    meaning: 'A table was made for another build of this version: the engine loads it, and gains nothing'
    cure: '`configure --write-env` where another table fits; else `tune-missing --write-env`'
  table-sibling:
    meaning: The configured table is a sibling architecture's
    cure: '`configure --write-env` where another table fits; else start Strata, and `check`'
  table-v2:
    meaning: The table is V2, which only the newest engines read
    cure: '`configure --write-env` where another table fits; else `tune-missing --write-env --force`'
  table-newer: The configured table's format is newer than this tool, so it is left alone
  table-other-shapes:
    meaning: A table covers none of the engine's matrix shapes
    cure: If you run the model that it is for, `tables use FILE`
  table-fuller:
    meaning: Another table covers more of them than the one in use
    cure: '`tables use ID`'
  table-carried: The table was carried from another build or a sibling chip by its kernels' names, and is unmeasured here
  table-not-carried:
    meaning: Why a table of another build was not carried
    cure: '`tune-missing --write-env`; for one that is carried only on request, `tables use ID`'
  table-off:
    meaning: '`configure --off`, or a setting of yours, switches tables off'
    cure: '`configure --write-env --on`, or remove that setting'
  table-off-ignored: The switch is off, but a table's path beats it
  table-incomplete:
    meaning: A tuned table lacks cases that had to be skipped, or was tuned for under half of the engine's shapes; or a carried one lacks the shapes whose kernel is lost
    cure: '`tune-missing --write-env` for the gaps; with `--force`, for the whole table'
  table-incomplete:
    meaning: A table lacks cases that tuning had to skip, or has under half of the model's shapes
    cure: '`tune-missing --write-env` for the gaps; with `--force`, for the whole table'
  table-list:
    meaning: The variable is a list, which only some engines read
    cure: Start Strata, and `check`. If it refuses the list, use `--table-mode folder` or `single`
  table-unserved:
    meaning: A table fits, but the engine can take only another card's
    cure: '`configure --write-env` with `--table-mode auto` or `list`'
  table-not-replaced: The engine's own file in `tuning/` serves instead of ours
  nothing-to-gain: Tuning on this build found nothing faster, or owners of such a card and library report next to no gain
  rounding: Tuned kernels round differently

The `tables` commands:
  table-empty:
    meaning: '`tables check`: it has no rows'
    cure: Tune again
  table-misnamed:
    meaning: '`tables check`: its name is not its header''s'
    cure: Rename it
  table-header-late: '`tables check`: Strata''s own setup looks for the header only on lines 1 and 2'
  table-gaps: '`tables check`: geometries that have no row'
  ids-unchecked: '`tables check`: why the ids were not checked'
  table-mended: '`tables add` dropped a BOM or inline comments'
  table-not-chosen:
    meaning: '`tables add`, `tables use`: the next write will not use this table, and why'
    cure: '`tables use ID`, or the step that is named'
  from-rocm-other-version:
    meaning: '`tables add --from-rocm`: that ROCm has another version than the table''s header'
    cure: Name the ROCm that the table was made on
  nothing-to-export: '`tables export`: no card has a table in use'
  export-published: '`tables export`: the table is a shipped one or the engine''s'
  export-name-taken:
    meaning: '`tables export`: a published table has that name. Yours is offered as another build''s, or as its update'
    cure: None is needed
  export-incomplete:
    meaning: '`tables export`: no log shows the table loaded, `bench` has not measured it, or its kernels'' names cannot be read'
    cure: Start Strata with the table, run `bench`, and export again
  export-no-gain:
    meaning: '`tables export`: `bench` found it no faster'
    cure: Tune again before you contribute it

The config:
  config-skipped: A run config is not for AMD cards, for this operating system, or for the cards of `--gpu`
  change-pending: '`configure --write-env` would change something'
  plan-withheld: The variables stay as they are, because any change would leave a card worse off
  table-stale:
    meaning: The configured table is for another version or card, as after an upgrade
    cure: '`configure --write-env`, or remove the variable'
  table-set-aside:
    meaning: A path of yours leads to no table that serves now. It comes back once it does
    cure: Restore that table, or `tables use FILE`
  table-damaged:
    meaning: A kept table is not what its record says. It is not used or exported
    cure: If you edited it, `tables add FILE`; else tune or add it again
  table-names-damaged:
    meaning: The names file beside a table is damaged, or is for another table. A card that runs that table by its ids alone is `uncertain`
    cure: Export it again, or remove that file
  table-path-dead:
    meaning: The configured path is no file
    cure: '`configure --write-env`, or remove the variable'
  table-not-switched-on: The engine has the right table, but it is off by default
  table-idle: A rocBLAS table does nothing without `STRATA_HIP_PROMPT_F16=1`
  keys-dropped: Keys that we wrote are gone, as after Strata's own setup
  library-build-changed: A local table was tuned on another build of the same version. It stays in use
  shell-overridden:
    meaning: The config's `env` overrides a variable of the shell
    cure: Unset it, or change it in the config
  table-overridden:
    meaning: A launch, a preset or a replica sets one of our variables, and beats the config
    cure: Remove the variable there, and start Strata again
  launch-unreadable: A launch copy or a preset cannot be read, so the verdict is uncertain
  config-beats-output:
    meaning: The config's `env` overrides a variable of the `--output` file or unit
    cure: Remove the variable from the config's `env`
  state-unreadable: The config's owner cannot read tables in the state folder
  state-file-bad:
    meaning: One of our own records cannot be read. It is left as it is
    cure: Move the file aside. If a newer strata-setup wrote it, upgrade
  write-unfinished:
    meaning: A run was killed while it replaced files. The next write or undo finishes it
    cure: Run the same command again
  nothing-to-undo: There is no record of a write
  undo-skipped:
    meaning: A key or file changed since our write, and stays
    cure: Edit it by hand. For an env file, `configure --undo --output FILE`
  writes-remain: After an undo, earlier writes still stand
  state-unused: After `--undo --all`, no config that we know of needs the state folder. Counts your own tables in it
  state-in-use: After `--undo --all`, a config or an env file still needs the state folder
  config-gone: A config that we had set up is gone. It is said once
  restart-needed: A running Strata is older than its settings or its table
  choice-undone: The write that was taken back had changed only a remembered choice

The engine's log:
  log-untuned:
    meaning: No table was loaded at the last start, or none for one of the cards
    cure: '`configure --write-env`, and restart Strata'
  log-table-not-used:
    meaning: The server said that the package's table is not used
    cure: '`configure --write-env`, and restart Strata'
  log-refused:
    meaning: The engine refused a table. A card that refuses the other library's table is healthy
    cure: '`configure --write-env`, and restart Strata'
  log-differs:
    meaning: It loaded a table of another version, card or row count than the settings give it
    cure: Restart Strata. If that does not help, look for a table or a library that is set elsewhere, as in a unit
  log-bypassed:
    meaning: It loaded a table, but its prompts took the other library
    cure: Remove `STRATA_HIP_PROMPT_F16` where it takes a card off hipBLASLt; else `configure --write-env`, and restart Strata
  log-library-error:
    meaning: rocBLAS, hipBLASLt, HIP or the loader reported an error
    cure: Follow what `detect` says, run as the user who starts Strata
  log-no-launches:
    meaning: A card ran no product on a tuned kernel
    cure: '`tune-missing --write-env --force`'
  log-kernels-fail:
    meaning: The table loads, but the library refuses most of its kernels; or any, where the log has no summary
    cure: '`tune-missing --write-env --force`'
  log-engine-stopped:
    meaning: A tuned kernel failed to launch, and ended the engine
    cure: '`tune-missing --write-env --force`'
  log-uncovered:
    meaning: Shapes that the table has no row for
    cure: '`tune-missing --write-env --from-log FILE`'
  log-fallbacks:
    meaning: Calls that fell back; a warning above one for every 20 tuned launches
    cure: For a warning, `tune-missing --write-env --force`
  log-no-summary:
    meaning: The number of fallbacks is unknown, not zero
    cure: Run the engine with `STRATA_HIPBLASLT_VERBOSE=1` or `STRATA_ROCBLAS_VERBOSE=1`, and stop it cleanly
  log-kernel-refused: Repeated lines about a kernel that is unknown or failed to launch, with their count
  log-no-start: The config's log shows no start, and why. With `--log` that is `bad-input`
  log-outdated: The settings, a table, a library or the engine changed after the log's last start

Other causes of slow prompts:
  about: These are advice. They change no verdict and no exit code.
  driver-pauses: The log shows the driver pausing the GPU during a request, or for a second or more between two
  pcie-narrow: The log shows under 10 GB/s to a discrete card
  gtt-default:
    meaning: An integrated card may use only half of the RAM, which is Linux's default
    cure: If the model does not fit, boot with a higher `ttm.pages_limit` and `ttm.page_pool_size`
  sdma-off:
    meaning: '`HSA_ENABLE_SDMA=0` is set'
    cure: Remove it, unless you still need it

Tuning:
  nothing-to-tune: No selected card needs it
  case-note: A case has no solution, or candidates were thrown out
  case-skipped: A case was not measured, as for want of VRAM
  row-failed: '`--verify`: a row''s kernel is unknown, refused or wrong'
  row-slower: '`--verify`: rows that are no faster than the default'

Benchmarks:
  bench-no-table:
    meaning: No card has a table, so there is nothing to compare (exit 4)
    cure: '`tune-missing --write-env`'
  bench-refused:
    meaning: 'Nothing was measured: Strata is running, its server was not found, CWSR is on, the tables must be written first, the temporary folder is full, or root would run another user''s server'
    cure: Remove that cause. A running Strata can be measured with `--url`
  bench-server-failed:
    meaning: The server died, hung, restarted its engine or replied oddly. Quotes the last lines of its logs
    cure: Start Strata by hand with that config, and read its log
  bench-wrong-arm:
    meaning: The log of a start shows another table, route or card than we meant, or no start
    cure: Follow what `check` says of the config
  bench-slower:
    meaning: The table slows prompts or decoding down. It is repeated while the result holds
    cure: '`configure --write-env --off`; or `tables use ID` to keep the table anyway'
  bench-same:
    meaning: The table makes no difference. Names the cause where the log shows one
    cure: '`tune-missing --write-env --force` where rows are missing or fail; else none is needed'
  bench-unclear: 'A difference may be chance: the requests scatter, or the starts do not compare'
  bench-not-in-use: The table is faster, but is not written yet or is switched off
  bench-starts-differ: On RDNA 4 under Linux before Strata 0.2.1, whole starts differ by up to 23%
  bench-caches-differ: The two starts' expert caches differ by more than 5%
  bench-drafters-differ: The two starts ended with different drafters, so the result is `unclear`
  bench-beaten: The planned table is slower than the one that runs today, which a write therefore leaves in place
  bench-discarded: Requests were replaced, because the driver paused the GPU
  bench-context: A size of prompt was cut to fit the context
  bench-few-runs: With fewer than five runs, the result is `unclear`, and no evidence
  bench-no-decode: The server wrote too little, or did not time it, to compare decoding
  bench-waiting:
    meaning: 'With `--url`: one arm is kept, and the other is still to be measured'
    cure: Restart the server with the other settings, and run `bench --url` with the other `--arm`
  bench-arm-lapsed: 'With `--url`: the kept arm had another table, library, engine, card, model, sizes or runs'
  bench-unproven:
    meaning: 'With `--url`: no log proves which arm the server ran, so the result is no `measured` evidence'
    cure: Give the config a `log`, and measure again

Speed switches:
  optimize-untried:
    meaning: A bundle of switches suits this card and engine, and `optimize` has not tried it. Names the gain that owners report
    cure: '`optimize`'
  ram-guard:
    meaning: The log says that the engine keeps prompt chunks small, to spare RAM
    cure: '`optimize`, or free some RAM'
  switches-lapsed:
    meaning: The executable or the card has changed since `optimize` wrote its switches, so a write takes them out
    cure: '`configure --write-env`, then `optimize`'
  optimize-nothing:
    meaning: There is no table and no switch to try, so nothing was started
    cure: '`bench` shows what the table gains'
  optimize-dropped:
    meaning: Why a trial was not kept, or no table could be tuned
    cure: Most need none. A failure names its own
  optimize-unchecked: The model did not repeat the planted code even with the first settings, so no answer was checked
