name: Test and package

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, windows-2025, macos-15, macos-15-intel]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Run every test and check, as root for the tunnels and Slurm
        if: runner.os == 'Linux'
        run: sudo env "PATH=$PATH" .ci/run
      - name: Run the tests that need no Linux, on macOS against the system's own sshd
        if: runner.os != 'Linux'
        run: installers/test -q

  wheels:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: installers/check-wheels

  package:
    strategy:
      fail-fast: false
      matrix:
        # A Linux package runs on no glibc older than the one that it was built with.
        system: [ubuntu-22.04, windows-2025, macos-15, macos-15-intel]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    env:
      HPCFERRY_HOMEPAGE: ${{ github.server_url }}/${{ github.repository }}
      DEBEMAIL: ${{ vars.DEBEMAIL }}
      SIGNING: ${{ startsWith(matrix.system, 'macos') && github.event_name != 'pull_request' && secrets.APPLE_CERTIFICATE != '' }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Install NSIS
        if: runner.os == 'Windows'
        run: choco install nsis --yes --no-progress

      - name: Unlock the signing certificate
        if: env.SIGNING == 'true'
        env:
          CERTIFICATE: ${{ secrets.APPLE_CERTIFICATE }}
          CERTIFICATE_PASSWORD: ${{ secrets.APPLE_CERTIFICATE_PASSWORD }}
        run: |
          keychain=$RUNNER_TEMP/signing.keychain-db file=$RUNNER_TEMP/signing.p12 password=$(uuidgen)
          base64 --decode <<<"$CERTIFICATE" >"$file"
          security create-keychain -p "$password" "$keychain"
          security set-keychain-settings -t 3600 "$keychain"
          security unlock-keychain -p "$password" "$keychain"
          security import "$file" -k "$keychain" -P "$CERTIFICATE_PASSWORD" -T /usr/bin/codesign
          security set-key-partition-list -S apple-tool:,apple: -k "$password" "$keychain" >/dev/null
          security list-keychains -d user -s "$keychain" login.keychain-db
          rm "$file"

      - name: Build
        env:
          APPLE_SIGNING_IDENTITY: ${{ env.SIGNING == 'true' && secrets.APPLE_SIGNING_IDENTITY || '' }}
          APPLE_ID: ${{ env.SIGNING == 'true' && secrets.APPLE_ID || '' }}
          APPLE_TEAM_ID: ${{ env.SIGNING == 'true' && secrets.APPLE_TEAM_ID || '' }}
          APPLE_APP_PASSWORD: ${{ env.SIGNING == 'true' && secrets.APPLE_APP_PASSWORD || '' }}
        run: installers/build

      - name: Install the .deb
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y ./dist/*.deb
          echo "HPCFERRY_UNDER_TEST=/usr/bin/hpcferry" >>"$GITHUB_ENV"
      - name: Run the installer
        if: runner.os == 'Windows'
        shell: pwsh
        run: |
          $setup = Start-Process (Get-Item dist\*-setup.exe).FullName -ArgumentList /S -Wait -PassThru
          if ($setup.ExitCode) { throw "The installer failed." }
          $folder = "$env:LOCALAPPDATA\Programs\hpcferry"
          if ([Environment]::GetEnvironmentVariable("Path", "User").Split(";") -notcontains $folder) { throw "Not on the PATH." }
          Add-Content $env:GITHUB_ENV "HPCFERRY_UNDER_TEST=$folder\hpcferry.exe"
      - name: Install from the disk image
        if: runner.os == 'macOS'
        run: |
          hdiutil attach dist/*.dmg -nobrowse -mountpoint "$RUNNER_TEMP/image"
          ditto "$RUNNER_TEMP/image/HPC Ferry.app" "/Applications/HPC Ferry.app"
          codesign --verify --deep --strict "/Applications/HPC Ferry.app"
          echo "HPCFERRY_UNDER_TEST=/Applications/HPC Ferry.app/Contents/MacOS/hpcferry" >>"$GITHUB_ENV"

      - name: Stream, hop and open the window with the installed program
        run: |
          source installers/setup.sh
          "$programs/pytest" tests/installers/test_any_system.py

      - name: Uninstall
        if: runner.os == 'Windows'
        shell: pwsh
        run: |
          $folder = "$env:LOCALAPPDATA\Programs\hpcferry"
          Start-Process "$folder\uninstall.exe" -ArgumentList /S -Wait
          if (Test-Path $folder) { throw "Files are left." }
          if ([Environment]::GetEnvironmentVariable("Path", "User") -like "*hpcferry*") { throw "Still on the PATH." }

      - uses: actions/upload-artifact@v4
        with:
          name: hpcferry-${{ runner.os }}-${{ runner.arch }}
          path: dist/*
          compression-level: 0
          if-no-files-found: error
