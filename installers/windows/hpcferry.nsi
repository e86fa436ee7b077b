; Installs HPC Ferry for one user, without an administrator. packager/windows.py defines the names in capitals.

Unicode true
ManifestDPIAware true
RequestExecutionLevel user
SetCompressor /SOLID ${COMPRESSOR}

!include LogicLib.nsh
!include MUI2.nsh

!define WINDOW "$INSTDIR\hpcferry-window.exe"
!define SHORTCUT "$SMPROGRAMS\HPC Ferry.lnk"
!define LISTING "Software\Microsoft\Windows\CurrentVersion\Uninstall\hpcferry"

Name "HPC Ferry"
OutFile "${INSTALLER}"
InstallDir "$LOCALAPPDATA\Programs\hpcferry"
InstallDirRegKey HKCU "${LISTING}" InstallLocation
BrandingText "HPC Ferry ${VERSION}"

VIProductVersion "${NUMBERS}"
VIAddVersionKey ProductName "HPC Ferry"
VIAddVersionKey FileDescription "HPC Ferry Setup"
VIAddVersionKey FileVersion "${VERSION}"
VIAddVersionKey LegalCopyright "${AUTHORS}"

!define MUI_ICON "${ICON}"
!define MUI_UNICON "${ICON}"
!define MUI_WELCOMEPAGE_TEXT "This installs HPC Ferry for you alone, and needs no administrator."
!define MUI_FINISHPAGE_RUN "${WINDOW}"
!define MUI_UNCONFIRMPAGE_TEXT_TOP "HPC Ferry will be removed. Your sites, settings and jobs stay."
!insertmacro MUI_PAGE_WELCOME
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

; Windows lets nobody write to a program that runs.
!macro WaitUntilClosed file
    ${DoWhile} ${FileExists} "${file}"
        ClearErrors
        FileOpen $0 "${file}" a
        ${IfNot} ${Errors}
            FileClose $0
            ${Break}
        ${EndIf}
        ${If} ${Cmd} `MessageBox MB_RETRYCANCEL "HPC Ferry is running. Quit it first. If you have used hpcferry login, also run hpcferry logout." /SD IDCANCEL IDCANCEL`
            Abort "HPC Ferry is running."
        ${EndIf}
    ${Loop}
!macroend

!macro WaitUntilAllClosed
    !insertmacro WaitUntilClosed "${WINDOW}"
    !insertmacro WaitUntilClosed "$INSTDIR\hpcferry.exe"
!macroend

; By name, since the folder may be one that holds other things too.
!macro RemoveProgram
    ${If} ${FileExists} "$INSTDIR\hpcferry.exe"
        RMDir /r "$INSTDIR\_internal"
    ${EndIf}
    Delete "${WINDOW}"
    Delete "$INSTDIR\hpcferry-askpass.exe"
    Delete "$INSTDIR\hpcferry.exe"
!macroend

Section
    !insertmacro WaitUntilAllClosed
    !insertmacro RemoveProgram
    SetOutPath "$INSTDIR"
    File /r "${PROGRAM}\*"
    WriteUninstaller "$INSTDIR\uninstall.exe"
    CreateShortcut "${SHORTCUT}" "${WINDOW}"
    ExecWait '"${WINDOW}" --add-to-path'

    WriteRegStr HKCU "${LISTING}" DisplayName "HPC Ferry"
    WriteRegStr HKCU "${LISTING}" DisplayVersion "${VERSION}"
    WriteRegStr HKCU "${LISTING}" DisplayIcon "${WINDOW}"
    WriteRegStr HKCU "${LISTING}" Publisher "${AUTHORS}"
    WriteRegStr HKCU "${LISTING}" InstallLocation "$INSTDIR"
    WriteRegStr HKCU "${LISTING}" UninstallString '"$INSTDIR\uninstall.exe"'
    WriteRegStr HKCU "${LISTING}" QuietUninstallString '"$INSTDIR\uninstall.exe" /S'
    WriteRegDWORD HKCU "${LISTING}" EstimatedSize ${KILOBYTES}
    WriteRegDWORD HKCU "${LISTING}" NoModify 1
    WriteRegDWORD HKCU "${LISTING}" NoRepair 1
SectionEnd

Section Uninstall
    !insertmacro WaitUntilAllClosed
    ExecWait '"${WINDOW}" --remove-from-path'
    !insertmacro RemoveProgram
    Delete "$INSTDIR\uninstall.exe"
    RMDir "$INSTDIR"
    Delete "${SHORTCUT}"
    DeleteRegValue HKCU "Software\Microsoft\Windows\CurrentVersion\Run" "HPC Ferry" ; resuming at login
    DeleteRegKey HKCU "${LISTING}"
SectionEnd
