# What each finding means. `python scripts/write_findings.py` makes findings.md from this and the code, which
# gives the levels. It gives the cure too, unless the fix depends on the host: then the entry needs a `cure`.

Failures:
  bad-input:
    meaning: Bad usage or a bad input file; nothing was changed
    cure: Correct what the message names
  failed:
    meaning: The work failed, as in a tuner or on a full disk
    cure: Remove the cause, and run again
  interrupted:
    meaning: Ctrl-C, or SIGTERM
    cure: Run again. Tuning keeps its finished cases

Cards:
  no-driver:
    meaning: The amdgpu driver is not loaded, or Windows has no AMD adapter
    cure: Install the driver, with the command shown
  no-gpu:
    meaning: The driver offers no GPU for compute
    cure: Look for the cause in `sudo dmesg`. In a container, pass in `/dev/kfd` and `/dev/dri`
  device-not-passed: A GPU's device file is absent, as in a container
  no-permission:
    meaning: This user may not open the GPU
    cure: Join that group and log in again; in a container, `--group-add`
  node-unreadable: One card's entry in the driver cannot be read
  wsl-no-gpu:
    meaning: Under WSL2, HIP lists no GPU
    cure: Install ROCm for WSL; before ROCm 7.13, also set `HSA_ENABLE_DXG_DETECTION=1`
  hip-order-unknown: On Windows, the cards' numbers are a guess
  arch-unknown: The card's chip is unknown
  gpu-hidden: A visibility variable hides cards from the engine
  gpu-not-found: The config names a card that HIP does not have
  gpu-not-used: '`--gpu` names a card that the config does not use'
  gpu-all-off: The config's `gpu_roles` switches every card off
  card-refused: ROCm 7 refuses a card older than Vega, and may then fail for all
  integrated-skipped: An integrated GPU is left out
  override-active: '`HSA_OVERRIDE_GFX_VERSION` changes a card''s chip'
  override-risky: That override crosses generations, or covers unlike cards
  override-invalid:
    meaning: That override is empty or malformed
    cure: Unset it
  cwsr-enabled: A table could reset this Radeon 780M, so it gets none

The engine:
  engine-nearby:
    meaning: No engine was named, but one lies nearby
    cure: '`configure --write-env --engine DIR`'
  engine-elsewhere: The config's engine is not on this machine
  unreadable:
    meaning: A file that matters cannot be read, so the settings stay
    cure: Repair it, or run as a user who can read it
  engine-unknown: The executable is unreadable or unfamiliar
  engine-not-built:
    meaning: The engine was not built for this card
    cure: Run Strata's setup again on this card, or get its package. Some RX 6000 cards need `HSA_OVERRIDE_GFX_VERSION=10.3.0`
  engine-lacks-hipblaslt: It was built without hipBLASLt
  engine-takes-no-table:
    meaning: It reads no tables for this card
    cure: Update Strata
  engine-other-shapes:
    meaning: Its model's shapes are unknown
    cure: Tune its shapes with `tune-missing --from-log` or `--shapes`
  package-missing: The config's `component:` engine is not installed
  fp16-route-off:
    meaning: It uses rocBLAS's tables only with a variable
    cure: Set `STRATA_HIP_PROMPT_F16=1`
  fp16-route-shared:
    meaning: That variable would cost another card its table
    cure: Update Strata, or give each kind of card a config of its own
  table-bypassed:
    meaning: That variable is set, and takes a card off its hipBLASLt table
    cure: Remove the variable. If we set it, `configure --write-env`

Libraries:
  no-rocm:
    meaning: No ROCm was found
    cure: Install ROCm 7, with the command shown
  rocm-too-old:
    meaning: The engine would load a ROCm before 7
    cure: Install ROCm 7, with the command shown
  rocm-kept:
    meaning: A card is better off with today's ROCm than with the usual winner
    cure: To move all the same, `configure --write-env --rocm-path DIR`
  distro-library-shadowed: Another ROCm wins over the distro's
  rocm-shadowed: Several ROCms are installed
  system-rocm-shadowed:
    meaning: A folder hides the distro's ROCm, which should win
    cure: Remove that folder from `lib_dirs` or the loader's path
  rocm-path-ignored: '`--rocm-path` cannot move a packaged engine'
  lib-dir-dead: An entry of `lib_dirs` does not exist
  library-order: Until `lib_dirs` is written, another copy of the library loads
  library-not-found: The engine needs a library that it will not find
  rpath-wins: An RPATH beats `lib_dirs`
  soname-mismatch: The engine needs another major version of a library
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
    meaning: The library, or `*_TENSILE_LIBPATH`, has no kernels for the card
    cure: Reinstall the library, install its kernels for this card, or remove the variable
  kernels-not-found:
    meaning: No kernel folder lies beside the library
    cure: If long prompts fail, reinstall the library

Tables:
  table-missing:
    meaning: No table fits
    cure: '`tune-missing --write-env`'
  table-near-miss:
    meaning: Why a table that nearly fits does not
    cure: 'As the message says'
  table-refused:
    meaning: The engine would refuse a line of a table
    cure: '`tables add FILE` mends a BOM or inline comments; else correct that line'
  table-misfit:
    meaning: A table is for another build, and gains nothing
    cure: '`configure --write-env` where another table fits; else `tune-missing --write-env`'
  table-sibling:
    meaning: The configured table is for a related chip
    cure: '`configure --write-env` where another table fits; else start Strata, and `check`'
  table-v2:
    meaning: The table is V2, which only the newest engines read
    cure: '`configure --write-env` where another table fits; else `tune-missing --write-env --force`'
  table-newer: The configured table's format is too new, so it is left alone
  table-other-shapes:
    meaning: A table has none of the model's shapes
    cure: If you run the model that it is for, `tables use FILE`
  table-fuller:
    meaning: Another table covers more of them than the one in use
    cure: '`tables use ID`'
  table-carried: The table comes from another build or chip, and is unmeasured here
  table-not-carried:
    meaning: Why a table of another build was not carried
    cure: '`tune-missing --write-env`; for one that is carried only on request, `tables use ID`'
  table-off:
    meaning: Tables are switched off
    cure: '`configure --write-env --on`, or remove that setting'
  table-off-ignored: The switch is off, but a table's path beats it
  table-incomplete:
    meaning: Tuning skipped cases, carrying lost kernels, or the table has under half of the model's shapes
    cure: '`tune-missing --write-env`'
  table-list:
    meaning: The variable is a list, which only some engines read
    cure: Start Strata, and `check`. If it refuses the list, use `--table-mode folder` or `single`
  table-unserved:
    meaning: A table fits, but the engine can take only another card's
    cure: '`configure --write-env` with `--table-mode auto` or `list`'
  table-not-replaced: The engine's own file in `tuning/` serves instead of ours
  nothing-to-gain: Tuning found nothing faster, or owners report next to no gain
  rounding: Tuned kernels round differently

The `tables` commands:
  table-empty:
    meaning: It has no rows
    cure: Tune again
  table-misnamed:
    meaning: Its name is not its header's
    cure: Rename it
  table-header-late: Its header is past line 2, where Strata's setup stops looking
  table-gaps: Some shapes have no row
  ids-unchecked: Why it was not checked against this build
  table-mended: '`tables add` dropped a BOM or inline comments'
  table-not-chosen:
    meaning: Why the next write will not use it
    cure: '`tables use ID`, or the step that is named'
  from-rocm-other-version:
    meaning: '`--from-rocm` has another version than the table'
    cure: Name the ROCm that the table was made on
  nothing-to-export: No card has a table in use
  export-published: The table is published already
  export-name-taken:
    meaning: A published table has the same name
    cure: None is needed
  export-incomplete:
    meaning: The export lacks a log, a measurement, or its kernels' names
    cure: Start Strata with the table, run `bench`, and export again
  export-no-gain:
    meaning: '`bench` found the table no faster'
    cure: Tune again before you contribute it

The config:
  config-skipped: A config is for other cards, or another system
  change-pending: '`configure --write-env` would change something'
  plan-withheld: Any change would leave a card worse off
  table-stale:
    meaning: The configured table is for another version or card, as after an upgrade
    cure: '`configure --write-env`, or remove the variable'
  table-set-aside:
    meaning: Your table does not serve now, and comes back when it does
    cure: Restore that table, or `tables use FILE`
  table-damaged:
    meaning: A kept table has changed, and is not used
    cure: If you edited it, `tables add FILE`; else tune or add it again
  table-names-damaged:
    meaning: The names file beside a table is damaged, or is for another table
    cure: Export it again, or remove that file
  table-path-dead:
    meaning: The configured path is no file
    cure: '`configure --write-env`, or remove the variable'
  table-not-switched-on: The engine has the right table, but it is off by default
  table-idle: A rocBLAS table does nothing without `STRATA_HIP_PROMPT_F16=1`
  keys-dropped: Keys that we wrote are gone, as after Strata's own setup
  library-build-changed: Your table was tuned on another build, and stays in use
  shell-overridden:
    meaning: The config's `env` overrides a variable of the shell
    cure: Unset it, or change it in the config
  table-overridden:
    meaning: A launch, preset or replica overrides our variable
    cure: Remove the variable there, and start Strata again
  launch-unreadable: A launch or preset cannot be read
  config-beats-output:
    meaning: The config's `env` overrides a variable of the `--output` file or unit
    cure: Remove the variable from the config's `env`
  state-unreadable: The config's owner cannot read tables in the state folder
  state-file-bad:
    meaning: One of our records cannot be read
    cure: Move the file aside. If a newer strata-setup wrote it, upgrade
  write-unfinished:
    meaning: A write was killed halfway
    cure: Run the same command again
  nothing-to-undo: There is no record of a write
  undo-skipped:
    meaning: A key or file changed since our write, and stays
    cure: Edit it by hand. For an env file, `configure --undo --output FILE`
  writes-remain: After an undo, earlier writes still stand
  state-unused: After `--undo --all`, the state folder can go
  state-in-use: After `--undo --all`, the state folder is still needed
  config-gone: A config that we had set up is gone
  restart-needed: A running Strata is older than its settings or its table
  choice-undone: The undone write had changed only a choice

The engine's log:
  log-untuned:
    meaning: The last start loaded no table for a card
    cure: '`configure --write-env`, and restart Strata'
  log-table-not-used:
    meaning: The package's table was not used
    cure: '`configure --write-env`, and restart Strata'
  log-refused:
    meaning: The engine refused a table; harmless if it is the other library's
    cure: '`configure --write-env`, and restart Strata'
  log-differs:
    meaning: It loaded another table than planned
    cure: Restart Strata. If that does not help, look for a table or a library that is set elsewhere, as in a unit
  log-bypassed:
    meaning: It loaded a table, but its prompts took the other library
    cure: Remove `STRATA_HIP_PROMPT_F16` where it takes a card off hipBLASLt; else `configure --write-env`, and restart Strata
  log-library-error:
    meaning: ROCm or the loader reported an error
    cure: Follow what `detect` says, run as the user who starts Strata
  log-no-launches:
    meaning: A card ran no product on a tuned kernel
    cure: '`tune-missing --write-env --force`'
  log-kernels-fail:
    meaning: The library refuses the table's kernels
    cure: '`tune-missing --write-env --force`'
  log-engine-stopped:
    meaning: A tuned kernel failed to launch, and ended the engine
    cure: '`tune-missing --write-env --force`'
  log-uncovered:
    meaning: Shapes that the table has no row for
    cure: '`tune-missing --write-env --from-log FILE`'
  log-fallbacks:
    meaning: Calls fell back to the default; a warning above one in 20
    cure: For a warning, `tune-missing --write-env --force`
  log-no-summary:
    meaning: The number of fallbacks is unknown, not zero
    cure: Run the engine with `STRATA_HIPBLASLT_VERBOSE=1` or `STRATA_ROCBLAS_VERBOSE=1`, and stop it cleanly
  log-kernel-refused: A kernel is unknown, or failed to launch
  log-no-start: The config's log shows no start
  log-outdated: Something changed after the last start

Other causes of slow prompts:
  about: These are advice. They change no verdict and no exit code.
  driver-pauses: The driver paused the GPU
  pcie-narrow: The link to the card carries under 10 GB/s
  gtt-default:
    meaning: An integrated card may use only half of the RAM
    cure: If the model does not fit, boot with a higher `ttm.pages_limit` and `ttm.page_pool_size`
  sdma-off:
    meaning: '`HSA_ENABLE_SDMA=0` is set'
    cure: Remove it, unless you still need it

Tuning:
  nothing-to-tune: No selected card needs it
  case-note: A case has no kernel, or some were thrown out
  case-skipped: A case was not measured, as for want of VRAM
  row-failed: '`--verify`: a row''s kernel is unknown, refused or wrong'
  row-slower: '`--verify`: rows that are no faster than the default'

Benchmarks:
  bench-no-table:
    meaning: There is no table to compare
    cure: '`tune-missing --write-env`'
  bench-refused:
    meaning: The server cannot be started, as while Strata runs
    cure: Remove that cause. A running Strata can be measured with `--url`
  bench-server-failed:
    meaning: The server died, hung, restarted or replied oddly
    cure: Start Strata by hand with that config, and read its log
  bench-wrong-arm:
    meaning: A start ran other settings than we meant
    cure: Follow what `check` says of the config
  bench-slower:
    meaning: The table slows prompts or decoding
    cure: '`configure --write-env --off`; or `tables use ID` to keep the table anyway'
  bench-same:
    meaning: The table makes no difference
    cure: '`tune-missing --write-env --force` where rows are missing or fail; else none is needed'
  bench-unclear: A difference may be chance
  bench-not-in-use: The table is faster, but is not written yet or is switched off
  bench-starts-differ: On RDNA 4 under Linux before Strata 0.2.1, whole starts differ by up to 23%
  bench-caches-differ: The two starts' expert caches differ by more than 5%
  bench-drafters-differ: The two starts ended with different drafters
  bench-beaten: Today's table is faster than the planned one, and stays
  bench-discarded: Requests were replaced, because the driver paused the GPU
  bench-context: A size of prompt was cut to fit the context
  bench-few-runs: Fewer than five runs prove nothing
  bench-no-decode: Decoding could not be compared
  bench-waiting:
    meaning: With `--url`, one arm is still to be measured
    cure: Restart the server with the other settings, and run `bench --url` with the other `--arm`
  bench-arm-lapsed: With `--url`, the kept arm had other settings
  bench-unproven:
    meaning: With `--url`, no log proves which arm ran
    cure: Give the config a `log`, and measure again

Speed switches:
  optimize-untried:
    meaning: Some switches suit this card, and are untried
    cure: '`optimize`'
  ram-guard:
    meaning: The engine keeps prompt chunks small, to spare RAM
    cure: '`optimize`, or free some RAM'
  switches-lapsed:
    meaning: The engine or card has changed, so a write takes our switches out
    cure: '`configure --write-env`, then `optimize`'
  optimize-nothing:
    meaning: There is nothing to try
    cure: '`bench` shows what the table gains'
  optimize-dropped:
    meaning: Why a trial was not kept, or no table could be tuned
    cure: Most need none. A failure names its own
  optimize-unchecked: The model failed the answer check even with the first settings
