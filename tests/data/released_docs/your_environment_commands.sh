tandem check heater.py:Heater
tandem train td3 heater.py:Heater --env-kwargs wanted=21 --gsde --steps 2600 --out runs/heater
tandem eval runs/heater --env heater.py:Heater
tandem eval runs/heater/best.safetensors --env heater.py:Heater
