; The installer of the program, for one user.

!include common.nsh
!include WinMessages.nsh
Name wiltwatch
InstallDir "$LOCALAPPDATA\Programs\wiltwatch"
InstallDirRegKey HKCU "${KEY}" InstallLocation

!define MUI_PAGE_CUSTOMFUNCTION_LEAVE RequireOwnFolder
!insertmacro MUI_PAGE_DIRECTORY
!insertmacro MUI_PAGE_INSTFILES
!define MUI_FINISHPAGE_RUN "$INSTDIR\Start wiltwatch.exe"
!insertmacro MUI_PAGE_FINISH
!define MUI_UNCONFIRMPAGE_TEXT_TOP "$(SurveysStay)"
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro Languages
LangString SurveysStay ${LANG_ENGLISH} "This removes the program. Your surveys and the models that you taught stay."
LangString SurveysStay ${LANG_SIMPCHINESE} "将卸载本程序。您的调查和训练的模型都会保留。"
LangString Taken ${LANG_ENGLISH} "This folder holds other files. Choose a new folder."
LangString Taken ${LANG_SIMPCHINESE} "该文件夹中已有其他文件。请选择一个新文件夹。"
LangString TooLong ${LANG_ENGLISH} "This folder's path is too long. Choose one of under 100 characters."
LangString TooLong ${LANG_SIMPCHINESE} "该文件夹的路径太长。请选择少于 100 个字符的路径。"
LangString CommandLine ${LANG_ENGLISH} "wiltwatch command line"
LangString CommandLine ${LANG_SIMPCHINESE} "wiltwatch 命令行"
LangString Preparing ${LANG_ENGLISH} "Preparing the first start"
LangString Preparing ${LANG_SIMPCHINESE} "正在为首次启动做准备"

!macro EditPath ACTION
  nsExec::ExecToLog '"$INSTDIR\python\python.exe" "$INSTDIR\python\user_path.py" ${ACTION}'
  Pop $0
  SendMessage ${HWND_BROADCAST} ${WM_SETTINGCHANGE} 0 "STR:Environment" /TIMEOUT=1000
!macroend

; Refuse a folder in which installing would replace files that are not wiltwatch's.
Function RequireOwnFolder
  StrLen $0 $INSTDIR
  ${If} $0 > 99
    MessageBox MB_ICONEXCLAMATION "$(TooLong)" /SD IDOK
    Abort
  ${EndIf}
  ${IfNot} ${FileExists} "$INSTDIR\wiltwatch.ico"
    ${If} ${FileExists} "$INSTDIR\python\python.exe"
    ${OrIf} ${FileExists} "$INSTDIR\README.txt"
    ${OrIf} ${FileExists} "$INSTDIR\LICENSE.txt"
    ${OrIf} ${FileExists} "$INSTDIR\uninstall.exe"
      MessageBox MB_ICONEXCLAMATION "$(Taken)" /SD IDOK
      Abort
    ${EndIf}
  ${EndIf}
FunctionEnd

Section
  Call RequireOwnFolder
  !insertmacro RequireClosed
  ReadRegStr $1 HKCU "${KEY}" InstallLocation
  ${If} $1 != ""
    !insertmacro RunUninstaller $1 uninstall.exe
  ${EndIf}

  ; The uninstaller comes first, so that an install that is cut short can be removed.
  SetOutPath $INSTDIR
  File "${ICON}"
  WriteUninstaller "$INSTDIR\uninstall.exe"
  WriteRegStr HKCU "${KEY}" DisplayName wiltwatch
  WriteRegStr HKCU "${KEY}" DisplayVersion "${VERSION}"
  WriteRegStr HKCU "${KEY}" DisplayIcon "$INSTDIR\wiltwatch.ico"
  WriteRegStr HKCU "${KEY}" InstallLocation $INSTDIR
  WriteRegStr HKCU "${KEY}" UninstallString '"$INSTDIR\uninstall.exe"'
  WriteRegDWORD HKCU "${KEY}" NoModify 1
  WriteRegDWORD HKCU "${KEY}" NoRepair 1
  File /r "${FOLDER}/*"
  !insertmacro EditPath add

  SetOutPath $DOCUMENTS  ; the shortcuts' working folder
  CreateDirectory "$SMPROGRAMS\wiltwatch"
  CreateShortcut "$SMPROGRAMS\wiltwatch\wiltwatch.lnk" "$INSTDIR\python\pythonw.exe" "-m wiltwatch app" "$INSTDIR\wiltwatch.ico"
  CreateShortcut "$SMPROGRAMS\wiltwatch\$(CommandLine).lnk" "$INSTDIR\Command line.cmd"

  ; Python compiles what it imports, once.
  DetailPrint "$(Preparing)"
  nsExec::ExecToLog '"$INSTDIR\python\python.exe" -c "import wiltwatch.cli.main, wiltwatch.api.app.serve, wiltwatch.api.survey"'
  Pop $0
SectionEnd

Section Uninstall
  !insertmacro RequireClosed
  !insertmacro RunUninstaller $INSTDIR uninstall-teaching.exe
  !insertmacro EditPath remove
  SetOutPath $TEMP
  !include "${REMOVAL}"
  Delete "$INSTDIR\uninstall.exe"
  RMDir $INSTDIR
  Delete "$SMPROGRAMS\wiltwatch\wiltwatch*.lnk"
  RMDir "$SMPROGRAMS\wiltwatch"
  DeleteRegKey HKCU "${KEY}"
SectionEnd
